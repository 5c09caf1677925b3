// Fuses a transformer's residual additions with its layer norms, both forward and backward.
#include "engine/ops/attention/transformer.h"
#include "engine/passes/passes.h"
#include "engine/passes/rewriter.h"

namespace ingot {
namespace {

class ResidualFuser : Rewriter {
 public:
  using Rewriter::Rewriter;

  Graph run() {
    return rewrite([&](int id) {
      return op_as<ops::ResidualAdd>(old_[id]) ? join_next_norm(id) : join_next_sum(id);
    });
  }

 private:
  // Fuses a ResidualAdd with the LayerNorm that reads it.
  Value join_next_norm(int id) {
    const auto* sum = op_as<ops::ResidualAdd>(old_[id]);
    const auto user =
        std::ranges::find_if(users_[id], [&](int u) { return op_as<ops::LayerNorm>(old_[u]); });
    if (user == users_[id].end()) return {};
    const Node& norm = old_[*user];
    const auto parameters = std::span(norm.inputs).subspan(1);
    if (!std::ranges::all_of(parameters, [&](int p) { return op_as<ops::Read>(old_[p]); }))
      return {};
    for (const int parameter : parameters) {
      if (!has(parameter)) copy(parameter);
    }

    std::vector<Value> inputs = visit(*user);
    inputs.erase(inputs.begin());
    std::ranges::copy(visit(id), std::back_inserter(inputs));
    const Value fused =
        emit_list(ops::ResidualAddAndNorm{*sum, *op_as<ops::LayerNorm>(norm)}, inputs);
    replace(*user, emit(ops::ExtraResult{norm.type}, fused));
    return fused;
  }

  // Fuses a LayerNormGrad with the Add that reads it. Any other users must read only its extra
  // results, which the addition does not change.
  Value join_next_sum(int id) {
    const auto* gradient = op_as<ops::LayerNormGrad>(old_[id]);
    std::vector<int> users = users_[id];
    std::erase_if(users, [&](int user) { return op_as<ops::ExtraResult>(old_[user]); });
    if (!gradient || users.size() != 1 || !op_as<ops::Add>(old_[users[0]])) return {};
    const Value other = visit(users[0])[1];
    if (!other) return {};

    const std::vector<Value> in = visit(id);
    const Value fused = emit(*gradient, in[0], in[1], in[2], other);
    replace(users[0], fused);
    return fused;
  }

  const std::vector<std::vector<int>> users_ = old_.users();
};

}  // namespace

Graph fuse_layer_norms(const Graph& graph) { return ResidualFuser(graph).run(); }

}  // namespace ingot
