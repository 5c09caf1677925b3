// Moves into a convolution what would otherwise read its result, or its gradient, again.
#include "engine/ops/conv/fused_convolution.h"
#include "engine/ops/variables.h"
#include "engine/passes/passes.h"
#include "engine/passes/rewriter.h"

namespace ingot {
namespace {

// A convolution with its inputs, to be extended.
struct Chain {
  ops::FusedConv op;
  std::vector<Value> inputs;

  static std::optional<Chain> ending_in(Value y) {
    std::vector<Value> inputs;
    for (const int input : y.node().inputs) inputs.push_back({y.graph, input});
    if (const auto* fused = made_by<ops::FusedConv>(y)) return Chain{*fused, inputs};
    if (const auto* conv = made_by<ops::Conv>(y)) {
      return Chain{{ops::Pass::forward, conv->window, y.type()}, inputs};
    }
    if (const auto* gradient = made_by<ops::ConvDgrad>(y)) {
      return Chain{{ops::Pass::dgrad, gradient->window, y.type()}, inputs};
    }
    return std::nullopt;
  }

  bool takes_term(const Chain& other) const {
    return op.is_sum() && op.terms < kernels::Convolution::Fused::kMaxTerms &&
           other.op.pass == op.pass && other.op.window.pointwise() && other.inputs.size() == 2 &&
           other.op.is_sum();
  }
  Value emit_with(std::span<const Value> more) {
    inputs.insert(inputs.end(), more.begin(), more.end());
    return emit_list(op, inputs);
  }
};

class Fuser {
 public:
  explicit Fuser(const Graph& graph) : old_(graph), users_(graph.users()), rewriter_(graph) {}

  Graph run() && {
    for (int id = 0; id < old_.size(); ++id) {
      if (rewriter_.has(id)) continue;
      Value fused = op_as<ops::Add>(old_[id]) ? join_terms(id) : extend_epilogue(id);
      if (!fused && op_as<ops::ChannelSum>(old_[id])) fused = sum_with_wgrad(id);
      if (!fused && op_as<ops::NormStatistics>(old_[id])) fused = measure_while_convolving(id);
      if (fused) {
        rewriter_.replace(id, fused);
      } else {
        rewriter_.copy(id);
      }
    }
    return std::move(rewriter_).finish();
  }

 private:
  // Only if nothing else takes that input, which would otherwise be computed twice.
  std::optional<Chain> chain_into(int id, size_t input) {
    const std::vector<int>& inputs = old_[id].inputs;
    if (input >= inputs.size() || users_[inputs[input]].size() != 1) return std::nullopt;
    return Chain::ending_in(rewriter_.visit(id)[input]);
  }

  Value join_terms(int id) {
    std::optional<Chain> main = chain_into(id, 0);
    std::optional<Chain> term = chain_into(id, 1);
    if (!main || !term) return {};
    if (!main->takes_term(*term)) std::swap(main, term);
    if (!main->takes_term(*term)) return {};
    ++main->op.terms;
    return main->emit_with(term->inputs);
  }

  Value extend_epilogue(int id) {
    std::optional<Chain> chain = chain_into(id, 0);
    if (!chain || chain->op.is_activated()) return {};
    if (const auto* relu = op_as<ops::Relu>(old_[id])) {
      chain->op.relu = *relu;
    } else if (const auto* gradient = op_as<ops::ReluGrad>(old_[id])) {
      chain->op.relu_grad = *gradient;
    } else if (op_as<ops::AddBias>(old_[id]) && !chain->op.bias) {
      chain->op.bias = true;
    } else {
      return {};
    }
    const std::vector<Value> inputs = rewriter_.visit(id);
    return chain->emit_with(std::span(inputs).subspan(1));
  }

  // A bias's gradient comes before its filter's, which therefore moves up to it.
  Value sum_with_wgrad(int id) {
    const int dy = old_[id].inputs[0];
    for (const int user : users_[dy]) {
      const Node& node = old_[user];
      if (rewriter_.has(user) || !op_as<ops::ConvWgrad>(node) || node.inputs[0] != dy ||
          !rewriter_.has(node.inputs[1])) {
        continue;
      }
      return emit(ops::ExtraResult{old_[id].type}, rewriter_.copy(user));
    }
    return {};
  }

  // The convolution moves down to the statistics, whose dropout key may come after it.
  Value measure_while_convolving(int id) {
    const int y = old_[id].inputs[0];
    const auto* conv = op_as<ops::Conv>(old_[y]);
    if (!conv || users_[y].front() != id) return {};
    const ops::ConvWithStats op{*conv, *op_as<ops::NormStatistics>(old_[id])};
    const std::vector<Value> in = rewriter_.visit(id);
    const Value x = in[0].input(0), w = in[0].input(1);
    const Value fused = in.size() == 1 ? emit(op, x, w) : emit(op, x, w, in[1]);
    rewriter_.replace(y, fused);
    return emit(ops::ExtraResult{old_[id].type}, fused);
  }

  const Graph& old_;
  std::vector<std::vector<int>> users_;
  Rewriter rewriter_;
};

}  // namespace

Graph fuse_convolutions(const Graph& graph) { return Fuser(graph).run(); }

}  // namespace ingot
