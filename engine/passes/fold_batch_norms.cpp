#include "engine/passes/fold_batch_norms.h"

#include "engine/ops/conv/convolution.h"
#include "engine/ops/elementwise/elementwise.h"
#include "engine/ops/elementwise/relu.h"
#include "engine/ops/norm/batch_norm.h"
#include "engine/passes/passes.h"
#include "engine/passes/rewriter.h"

namespace ingot {
namespace {

class NormFolder : Rewriter {
 public:
  NormFolder(const Graph& graph, const ParameterStore& store) : Rewriter(graph), store_(store) {}

  Graph run() {
    return rewrite([&](int id) {
      if (uses_running_statistics(old_[id]))
        return visit(id)[0].graph->constant(statistics_of(old_[id]), Layout::channels);
      return folds(old_[id]) ? folded(old_[id], visit(id)[0]) : Value{};
    });
  }

 private:
  static bool uses_running_statistics(const Node& node) {
    const auto* statistics = op_as<ops::BatchStatistics>(node);
    return statistics && node.inputs.size() == (statistics->has_bias ? 3 : 2);
  }
  bool folds(const Node& node) const {
    return op_as<ops::BatchNorm>(node) && node.inputs.size() == 4 &&
           uses_running_statistics(old_[node.inputs[1]]) &&
           op_as<ops::Conv>(old_[node.inputs[0]]) && users_[node.inputs[0]].size() == 1;
  }

  // Downloads the parameter's float32 master copy, so that a folded filter is rounded only once.
  HostTensor parameter_in(const Node& node, int input) const {
    const auto* read = op_as<ops::Read>(old_[node.inputs[input]]);
    const auto found = std::ranges::find(store_.parameters(), read ? read->variable : Variable(),
                                         &Parameter::value);
    require(found != store_.parameters().end(), "{} reads what is not a parameter", node.scope);
    const Variable master(found->spec.type);
    master.place_in(store_.weights(), found->offset);
    return master.download();
  }

  HostTensor statistics_of(const Node& node) const {
    const ops::BatchStatistics& op = *op_as<ops::BatchStatistics>(node);
    const int channels = node.type.channels();
    const HostTensor mean = parameter_in(node, 0);
    const HostTensor variance = parameter_in(node, 1);
    const HostTensor bias =
        op.has_bias ? parameter_in(node, 2) : HostTensor(DType::f32, {channels});
    HostTensor statistics(DType::f32, node.type.shape);
    for (int c = 0; c < channels; ++c) {
      statistics.values<float>()[kernels::BatchStatistic::kMean * channels + c] =
          mean.values<float>()[c] - bias.values<float>()[c];
      statistics.values<float>()[kernels::BatchStatistic::kInverseStddev * channels + c] =
          float(1 / std::sqrt(double{variance.values<float>()[c]} + op.epsilon));
    }
    return statistics;
  }

  Value folded(const Node& norm, Value convolved) const {
    const HostTensor statistics = statistics_of(old_[norm.inputs[1]]);
    const HostTensor weight = parameter_in(norm, 2);
    HostTensor bias = parameter_in(norm, 3);
    HostTensor filter = parameter_in(old_[norm.inputs[0]], 1);
    const int64_t channels = norm.type.channels();
    const int64_t each = element_count(filter.shape()) / channels;
    for (int64_t c = 0; c < channels; ++c) {
      const auto statistic = [&](int row) {
        return statistics.values<float>()[row * channels + c];
      };
      const float scale =
          weight.values<float>()[c] * statistic(kernels::BatchStatistic::kInverseStddev);
      for (float& value : filter.values<float>().subspan(c * each, each)) value *= scale;
      bias.values<float>()[c] -= scale * statistic(kernels::BatchStatistic::kMean);
    }

    Graph& graph = *convolved.graph;
    const Variable scaled = Variable::constant(std::move(filter), convolved.input(1).type());
    const Value sums = emit(*made_by<ops::Conv>(convolved), convolved.input(0), graph.read(scaled));
    const Value y = emit(ops::AddBias{}, sums, graph.constant(std::move(bias), Layout::channels));
    const float slope = op_as<ops::BatchNorm>(norm)->slope;
    if (slope == 1) return y;
    return slope == 0 ? emit(ops::Relu{}, y) : emit(ops::LeakyRelu{slope}, y);
  }

  const ParameterStore& store_;
  const std::vector<std::vector<int>> users_ = old_.users();
};

}  // namespace

Graph fold_batch_norms(const Graph& graph, const ParameterStore& store) {
  // Prune first, or the unused AddBias before a norm would count as a user of the convolution.
  const Graph pruned = prune(graph);
  return prune(NormFolder(pruned, store).run());
}

}  // namespace ingot
