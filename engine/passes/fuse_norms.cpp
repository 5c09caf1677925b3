// Peephole fusions, mostly around norms. Each pattern looks at one node and at the producers of its
// inputs in the new graph, and returns a replacement or an empty value.
#include "engine/ops/layout/rearrange.h"
#include "engine/ops/norm/batch_norm.h"
#include "engine/ops/norm/residual_instance_norm.h"
#include "engine/ops/variables.h"
#include "engine/passes/passes.h"
#include "engine/passes/rewriter.h"

namespace ingot {
namespace {

using Inputs = std::span<const Value>;

// An instance norm subtracts each channel's mean, which cancels a bias just before it. All of the
// norm's ops must drop that bias, because its statistics are then those of the unbiased input.
Value without_bias(Value x) { return made_by<ops::AddBias>(x) ? x.input(0) : x; }

Value cancel_bias_before_norm(const Node& node, Inputs in) {
  const bool is_forward = op_as<ops::NormStatistics>(node) || op_as<ops::InstanceNorm>(node) ||
                          op_as<ops::ResidualInstanceNorm>(node);
  if (is_forward || op_as<ops::ResidualNormGradSums>(node)) {
    std::vector<Value> inputs(in.begin(), in.end());
    Value& x = inputs[is_forward ? 0 : 1];
    x = without_bias(x);
    return in[0].graph->add(node.op, inputs);
  }
  if (op_as<ops::ChannelSum>(node) && made_by<ops::NormInputGrad>(in[0])) {
    return emit_in(*in[0].graph, ops::Zeros{node.type});
  }
  return {};
}

Value merge_activation_into_norm(const Node& node, Inputs in) {
  const auto* activation = op_as<ops::LeakyRelu>(node);
  const auto* norm = activation ? made_by<ops::InstanceNorm>(in[0]) : nullptr;
  if (!norm || norm->slope != 1 || norm->gelu) return {};
  const Value y = in[0];
  return emit(ops::InstanceNorm{activation->slope}, y.input(0), y.input(1), y.input(2), y.input(3));
}

// Fuses into a norm's gradient op the leaky ReLU's gradient, and an Add of two gradients before it.
template <class Gradient, class... Sums>
Value fused_norm_gradient(Gradient op, Inputs in, Sums... sums) {
  Value dy = in[0];
  const auto* activation = made_by<ops::LeakyReluGrad>(dy);
  if (activation && op.slope == 1) {
    const Value activated = dy.input(1);
    const auto* norm = made_by<ops::InstanceNorm>(activated);
    if (norm && norm->slope == 1 && !norm->gelu && activated.input(1) == in[2] &&
        activated.input(2) == in[3] && activated.input(3) == in[4]) {
      op.slope = activation->slope;
      dy = dy.input(0);
    }
  }
  const Value x = without_bias(in[1]);
  if (made_by<ops::Add>(dy)) {
    return emit(op, dy.input(0), x, in[2], in[3], in[4], sums..., dy.input(1));
  }
  return emit(op, dy, x, in[2], in[3], in[4], sums...);
}

Value merge_into_norm_gradient(const Node& node, Inputs in) {
  if (const auto* sums = op_as<ops::NormGradSums>(node); sums && in.size() == 5) {
    return fused_norm_gradient(*sums, in);
  }
  if (const auto* gradient = op_as<ops::NormInputGrad>(node); gradient && in.size() == 6) {
    return fused_norm_gradient(*gradient, in, in[5]);
  }
  return {};
}

Value merge_moments_into_statistics(const Node& node, Inputs in) {
  const auto* statistics = op_as<ops::BatchStatistics>(node);
  if (!statistics || !made_by<ops::BatchMoments>(in.back())) return {};
  std::vector<Value> inputs(in.begin(), in.end());
  inputs.back() = in.back().input(0);
  return emit_list(ops::LocalBatchStatistics{*statistics}, inputs);
}

Value merge_bias_into_depth_to_space(const Node& node, Inputs in) {
  const auto* shuffle = op_as<ops::AddBias>(node) ? made_by<ops::DepthToSpace>(in[0]) : nullptr;
  if (!shuffle || in[0].node().inputs.size() != 1) return {};
  return emit(*shuffle, in[0].input(0), in[1]);
}

constexpr std::array kNormPatterns{cancel_bias_before_norm, merge_activation_into_norm,
                                   merge_into_norm_gradient, merge_moments_into_statistics,
                                   merge_bias_into_depth_to_space};

}  // namespace

Graph fuse_norms(const Graph& graph) {
  Rewriter rewriter(graph);
  return rewriter.rewrite([&](int id) {
    const std::vector<Value> inputs = rewriter.visit(id);
    for (const auto pattern : kNormPatterns) {
      if (const Value replacement = pattern(graph[id], inputs)) return replacement;
    }
    return Value{};
  });
}

}  // namespace ingot
