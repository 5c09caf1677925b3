// Convolutions fused with their neighbouring ops. Only fusion passes emit them, after autograd, so
// they have no backward.
#pragma once

#include "engine/ops/conv/convolution.h"
#include "engine/ops/elementwise/relu.h"
#include "engine/ops/layout/rearrange.h"
#include "engine/ops/norm/instance_norm.h"

namespace ingot::ops {

// A forward convolution or a dgrad, with an epilogue. The inputs are a source and a filter, another
// such pair for each added pointwise term, and then the other inputs of each fused op, in the order
// of the fields below.
struct FusedConv {
  static constexpr std::string_view name = "fused_conv";
  Pass pass;
  ConvGeometry window;
  TensorType result;
  int terms = 0;
  bool bias = false;
  std::optional<Relu> relu = {};
  std::optional<ReluGrad> relu_grad = {};

  bool is_activated() const { return relu || relu_grad; }
  bool is_sum() const { return !bias && !is_activated(); }

  TensorType infer(std::span<const TensorType> /*inputs*/) const { return result; }
  Kernels lower(const Operand& y, std::span<const Operand> inputs) const {
    auto next = inputs.begin();
    const Operand& source = *next++;
    const Operand& filter = *next++;
    kernels::Convolution k = pass == Pass::forward ? convolution(pass, window, source, filter, y)
                                                   : convolution(pass, window, y, filter, source);
    for (int& i = k.fused.term_count; i < terms; ++i, next += 2) {
      k.fused.terms.at(i) = {next[0].data, next[1].data, next[0].type.channels()};
    }
    if (bias) k.fused.epilogue.bias = next++->floats();
    if (relu) relu->add_to(k.fused.epilogue, relu->dropout > 0 ? *next : Operand{});
    if (relu_grad) relu_grad->add_to(k.fused.epilogue, *next);
    return {k};
  }
};

// A convolution whose extra result is the instance norm statistics of its output.
struct ConvWithStats {
  static constexpr std::string_view name = Conv::name;
  Conv conv;
  NormStatistics statistics;

  TensorType infer(const TensorType& x, const TensorType& w, const TensorType& /*key*/ = {}) const {
    return conv.infer(x, w);
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& w,
                const Operand& key = {}) const {
    kernels::Convolution k = convolution(Pass::forward, conv.window, x, w, y);
    k.fused.statistics = statistics.kernel(y.extra_floats(), y, key);
    return {k};
  }
};

// Wraps a convolution op whose input x is never materialised. The convolution reads the inputs of
// the op that would produce x instead: the first replaces x, and the others come last.
class ConvOfProducer final : public Op {
 public:
  // The producer is a concatenation of two equal halves, or a norm that lowers to a NormApply.
  ConvOfProducer(const Node& conv, size_t x, const Node& producer)
      : conv_(conv), producer_(producer), x_(x) {}

  std::string_view name() const override { return conv_.op->name(); }
  OpTraits traits() const override { return conv_.op->traits(); }
  TensorType infer(std::span<const TensorType> /*inputs*/) const override { return conv_.type; }
  Grads backward(Value /*dy*/, Value /*y*/, std::span<const Value> /*inputs*/) const override {
    throw std::logic_error("a fused convolution has no gradient rule");
  }
  Kernels lower(const Operand& y, std::span<const Operand> inputs) const override {
    const auto others = inputs.begin() + std::ssize(conv_.inputs);
    std::vector<Operand> own(inputs.begin(), others), produced_from{inputs[x_]};
    produced_from.insert(produced_from.end(), others, inputs.end());
    own[x_].type = producer_.type;
    kernels::Convolution k = *conv_.op->lower(y, own).at(0).get_if<kernels::Convolution>();
    if (op_as<ConcatChannels>(producer_)) {
      k.fused.second_half = produced_from.back().data;
    } else {
      k.fused.input_norm =
          producer_.op->lower(own[x_], produced_from).at(0).get_if<kernels::NormApply>()->in;
    }
    return {k};
  }

 private:
  Node conv_, producer_;
  size_t x_;
};

}  // namespace ingot::ops
