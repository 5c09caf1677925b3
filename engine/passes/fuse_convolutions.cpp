// Fuses into a convolution the ops that would otherwise reread its result or its dy.
#include "engine/ops/conv/fused_convolution.h"
#include "engine/ops/variables.h"
#include "engine/passes/passes.h"
#include "engine/passes/rewriter.h"

namespace ingot {
namespace {

// A convolution and its inputs, into which more ops can be fused.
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

class ConvFuser : Rewriter {
 public:
  using Rewriter::Rewriter;

  Graph run() {
    return rewrite([&](int id) {
      if (op_as<ops::Add>(old_[id])) return join_terms(id);
      if (op_as<ops::ChannelSum>(old_[id])) return fuse_bias_grad(id);
      if (op_as<ops::NormStatistics>(old_[id])) return fuse_statistics(id);
      return extend_epilogue(id);
    });
  }

 private:
  // Returns the convolution behind an input, unless it has other users and would have to run twice.
  std::optional<Chain> chain_into(int id, size_t input) {
    const std::vector<int>& inputs = old_[id].inputs;
    if (input >= inputs.size() || users_[inputs[input]].size() != 1) return std::nullopt;
    return Chain::ending_in(visit(id)[input]);
  }

  // Fuses the sum of two convolutions, if one of them is pointwise.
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
    const std::vector<Value> inputs = visit(id);
    return chain->emit_with(std::span(inputs).subspan(1));
  }

  // Has the wgrad of the same dy compute a bias gradient too. The wgrad comes later in the graph,
  // and so moves up to here.
  Value fuse_bias_grad(int id) {
    const int dy = old_[id].inputs[0];
    for (const int user : users_[dy]) {
      const Node& node = old_[user];
      if (has(user) || !op_as<ops::ConvWgrad>(node) || node.inputs[0] != dy ||
          !has(node.inputs[1])) {
        continue;
      }
      return emit(ops::ExtraResult{old_[id].type}, copy(user));
    }
    return {};
  }

  // Has a convolution compute the instance norm statistics of its result. It moves down to the
  // statistics node, because their dropout key may be computed after it.
  Value fuse_statistics(int id) {
    const int y = old_[id].inputs[0];
    const auto* conv = op_as<ops::Conv>(old_[y]);
    if (!conv || users_[y].front() != id) return {};
    const ops::ConvWithStats op{*conv, *op_as<ops::NormStatistics>(old_[id])};
    const std::vector<Value> in = visit(id);
    const Value x = in[0].input(0), w = in[0].input(1);
    const Value fused = in.size() == 1 ? emit(op, x, w) : emit(op, x, w, in[1]);
    replace(y, fused);
    return emit(ops::ExtraResult{old_[id].type}, fused);
  }

  const std::vector<std::vector<int>> users_ = old_.users();
};

}  // namespace

Graph fuse_convolutions(const Graph& graph) { return ConvFuser(graph).run(); }

}  // namespace ingot
