// The gradients of a value with several users are added up. This pass fuses that Add into the
// gradient ops that can accumulate as they store.
#include "engine/ops/detection/regions.h"
#include "engine/ops/landmarks/adaptive_wing.h"
#include "engine/ops/norm/batch_norm.h"
#include "engine/ops/norm/group_norm.h"
#include "engine/ops/pooling/pooling.h"
#include "engine/passes/passes.h"
#include "engine/passes/rewriter.h"

namespace ingot {
namespace {

// Emits `gradient` again with `other` as a last input to add. Returns an empty value unless it is a
// Gradient op with exactly these inputs.
template <class Gradient, int... Input>
Value adding(Value gradient, Value other) {
  const auto* op = made_by<Gradient>(gradient);
  if (!op || gradient.node().inputs.size() != sizeof...(Input)) return {};
  return emit(*op, gradient.input(Input)..., other);
}

constexpr std::array kAdders{adding<ops::BatchInputGrad, 0, 1, 2, 3, 4, 5>,
                             adding<ops::GroupNormInputGrad, 0, 1, 2, 3, 4, 5>,
                             adding<ops::MaxPoolGrad, 0, 1>,
                             adding<ops::AdaptiveWingGrad, 0, 1, 2>,
                             adding<ops::RoiAlignGrad, 0, 1>,
                             adding<ops::CellWindowsGrad, 0, 1>};

}  // namespace

Graph fuse_gradient_sums(const Graph& graph) {
  const auto users = graph.users();
  Rewriter rewriter(graph);
  return rewriter.rewrite([&](int id) {
    if (!op_as<ops::Add>(graph[id]) || users[graph[id].inputs[0]].size() != 1) return Value{};
    const std::vector<Value> terms = rewriter.visit(id);
    for (const auto adder : kAdders) {
      if (const Value fused = adder(terms[0], terms[1])) return fused;
    }
    return Value{};
  });
}

}  // namespace ingot
