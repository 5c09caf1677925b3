// A transformer's residual sums meet its layer norms in both directions, and join their kernels.
#include "engine/ops/attention/transformer.h"
#include "engine/passes/passes.h"
#include "engine/passes/rewriter.h"

namespace ingot {
namespace {

class ResidualFuser {
 public:
  explicit ResidualFuser(const Graph& graph)
      : old_(graph), users_(graph.users()), rewriter_(graph) {}

  Graph run() && {
    for (int id = 0; id < old_.size(); ++id) {
      if (!rewriter_.has(id) && !join_next_norm(id) && !join_next_sum(id)) rewriter_.copy(id);
    }
    return std::move(rewriter_).finish();
  }

 private:
  bool join_next_norm(int id) {
    const auto* sum = op_as<ops::ResidualAdd>(old_[id]);
    const auto user =
        std::ranges::find_if(users_[id], [&](int u) { return op_as<ops::LayerNorm>(old_[u]); });
    if (!sum || user == users_[id].end()) return false;
    const Node& norm = old_[*user];
    const auto parameters = std::span(norm.inputs).subspan(1);
    if (!std::ranges::all_of(parameters, [&](int p) { return op_as<ops::Read>(old_[p]); }))
      return false;
    for (const int parameter : parameters) {
      if (!rewriter_.has(parameter)) rewriter_.copy(parameter);
    }

    std::vector<Value> inputs = rewriter_.visit(*user);
    inputs.erase(inputs.begin());
    std::ranges::copy(rewriter_.visit(id), std::back_inserter(inputs));
    const Value fused =
        emit_list(ops::ResidualAddAndNorm{*sum, *op_as<ops::LayerNorm>(norm)}, inputs);
    rewriter_.replace(id, fused);
    rewriter_.replace(*user, emit(ops::ExtraResult{norm.type}, fused));
    return true;
  }

  // Its other users take only its extra results, which the sum does not change.
  bool join_next_sum(int id) {
    const auto* gradient = op_as<ops::LayerNormGrad>(old_[id]);
    std::vector<int> users = users_[id];
    std::erase_if(users, [&](int user) { return op_as<ops::ExtraResult>(old_[user]); });
    if (!gradient || users.size() != 1 || !op_as<ops::Add>(old_[users[0]])) return false;
    const Value other = rewriter_.visit(users[0])[1];
    if (!other) return false;

    const std::vector<Value> in = rewriter_.visit(id);
    const Value fused = emit(*gradient, in[0], in[1], in[2], other);
    rewriter_.replace(id, fused);
    rewriter_.replace(users[0], fused);
    return true;
  }

  const Graph& old_;
  std::vector<std::vector<int>> users_;
  Rewriter rewriter_;
};

}  // namespace

Graph fuse_layer_norms(const Graph& graph) { return ResidualFuser(graph).run(); }

}  // namespace ingot
