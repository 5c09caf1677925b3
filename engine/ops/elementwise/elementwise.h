#pragma once

#include "engine/op.h"
#include "kernels/elementwise/elementwise.h"

namespace ingot::ops {

using Formula = kernels::Elementwise::Formula;

constexpr OpTraits kElementwise{.strided = true, .in_place = true};

inline kernels::Elementwise elementwise(Formula formula, const Operand& y, const Operand& a,
                                        const Operand& b = {}, float factor = 0) {
  return {formula,  y.type.dtype, y.type.extent(), y.rows(),         a.rows(),
          b.rows(), b.floats(),   factor,          y.type.channels()};
}

inline TensorType same_type(const TensorType& a, const TensorType& b) {
  require(a == b, "the operands differ");
  require(a.layout != Layout::dense, "the operands are not stored in packs");
  return a;
}

struct Add {
  static constexpr std::string_view name = "add";
  static constexpr OpTraits traits = kElementwise;

  TensorType infer(const TensorType& a, const TensorType& b) const { return same_type(a, b); }
  Grads backward(Value dy, Value /*a*/, Value /*b*/) const { return {dy, dy}; }
  Kernels lower(const Operand& y, const Operand& a, const Operand& b) const {
    return {elementwise(Formula::add, y, a, b)};
  }
};

struct Scale {
  static constexpr std::string_view name = "scale";
  static constexpr OpTraits traits = kElementwise;
  float factor;

  TensorType infer(const TensorType& x) const { return same_type(x, x); }
  Grads backward(Value dy, Value /*x*/) const { return {emit(*this, dy)}; }
  Kernels lower(const Operand& y, const Operand& x) const {
    return {elementwise(Formula::scale, y, x, {}, factor)};
  }
};

// A weighted sum of scalars, in one kernel launch.
struct WeightedSum {
  static constexpr std::string_view name = "weighted_sum";
  std::vector<float> weights;

  TensorType infer(std::span<const TensorType> terms) const {
    require(terms.size() == weights.size() && terms.size() <= kernels::WeightedSum::kMaxTerms &&
                std::ranges::count(terms, TensorType::scalar()) == std::ssize(terms),
            "it takes a scalar for each of at most {} weights", kernels::WeightedSum::kMaxTerms);
    return TensorType::scalar();
  }
  Grads backward_from_result(Value dy, Value /*y*/) const {
    std::map<float, Value> by_weight{{1, dy}};
    Grads grads;
    for (const float weight : weights) {
      if (!by_weight.contains(weight)) by_weight[weight] = emit(Scale{weight}, dy);
      grads.push_back(by_weight[weight]);
    }
    return grads;
  }
  Kernels lower(const Operand& y, std::span<const Operand> terms) const {
    kernels::WeightedSum k{int(terms.size()), y.floats()};
    std::ranges::transform(terms, k.terms.begin(), &Operand::floats);
    std::ranges::copy(weights, k.weights.begin());
    return {k};
  }
};

struct ChannelSum {
  static constexpr std::string_view name = "channel_sum";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& x) const { return TensorType::vector(x.channels()); }
  Kernels lower(const Operand& y, const Operand& x) const {
    return {kernels::ChannelSum{x.type.dtype, x.type.extent().rows(), x.type.pitch(), y.floats(),
                                x.rows()}};
  }
};

struct AddBias {
  static constexpr std::string_view name = "add_bias";
  static constexpr OpTraits traits = kElementwise;

  TensorType infer(const TensorType& x, const TensorType& bias) const {
    require(x.is_activation() && bias == TensorType::vector(x.channels()),
            "the bias needs one float for each channel");
    return x;
  }
  Grads backward(Value dy, Value /*x*/, Value /*bias*/) const {
    return {dy, emit(ChannelSum{}, dy)};
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& bias) const {
    return {elementwise(Formula::add_bias, y, x, bias)};
  }
};

struct AddWithBias {
  static constexpr std::string_view name = "add_with_bias";
  static constexpr OpTraits traits = kElementwise;

  TensorType infer(const TensorType& a, const TensorType& b, const TensorType& bias) const {
    return AddBias{}.infer(same_type(a, b), bias);
  }
  Grads backward(Value dy, Value /*a*/, Value /*b*/, Value /*bias*/) const {
    return {dy, dy, emit(ChannelSum{}, dy)};
  }
  Kernels lower(const Operand& y, const Operand& a, const Operand& b, const Operand& bias) const {
    kernels::Elementwise k = elementwise(Formula::add_with_bias, y, a, b);
    k.per_channel = bias.floats();
    return {k};
  }
};

struct SigmoidGrad {
  static constexpr std::string_view name = "sigmoid_grad";
  static constexpr OpTraits traits = kElementwise;

  TensorType infer(const TensorType& dy, const TensorType& y) const { return same_type(dy, y); }
  Kernels lower(const Operand& dx, const Operand& dy, const Operand& y) const {
    return {elementwise(Formula::sigmoid_grad, dx, dy, y)};
  }
};

// sigmoid(x + bias).
struct Sigmoid {
  static constexpr std::string_view name = "sigmoid";
  static constexpr OpTraits traits = kElementwise;

  TensorType infer(const TensorType& x, const TensorType& bias) const {
    return AddBias{}.infer(x, bias);
  }
  Grads backward_from_result(Value dy, Value y) const {
    const Value dx = emit(SigmoidGrad{}, dy, y);
    return {dx, emit(ChannelSum{}, dx)};
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& bias) const {
    return {elementwise(Formula::sigmoid, y, x, bias)};
  }
};

struct SiluGrad {
  static constexpr std::string_view name = "silu_grad";
  static constexpr OpTraits traits = kElementwise;

  TensorType infer(const TensorType& dy, const TensorType& x) const { return same_type(dy, x); }
  Kernels lower(const Operand& dx, const Operand& dy, const Operand& x) const {
    return {elementwise(Formula::silu_grad, dx, dy, x)};
  }
};

struct Silu {
  static constexpr std::string_view name = "silu";
  static constexpr OpTraits traits = kElementwise;

  TensorType infer(const TensorType& x) const { return same_type(x, x); }
  Grads backward(Value dy, Value x) const { return {emit(SiluGrad{}, dy, x)}; }
  Kernels lower(const Operand& y, const Operand& x) const {
    return {elementwise(Formula::silu, y, x)};
  }
};

struct LeakyReluGrad {
  static constexpr std::string_view name = "leaky_relu_grad";
  static constexpr OpTraits traits = kElementwise;
  float slope;

  TensorType infer(const TensorType& dy, const TensorType& x) const { return same_type(dy, x); }
  Kernels lower(const Operand& dx, const Operand& dy, const Operand& x) const {
    return {elementwise(Formula::leaky_relu_grad, dx, dy, x, slope)};
  }
};

struct LeakyRelu {
  static constexpr std::string_view name = "leaky_relu";
  static constexpr OpTraits traits = kElementwise;
  float slope;

  TensorType infer(const TensorType& x) const { return same_type(x, x); }
  Grads backward(Value dy, Value x) const { return {emit(LeakyReluGrad{slope}, dy, x)}; }
  Kernels lower(const Operand& y, const Operand& x) const {
    return {elementwise(Formula::leaky_relu, y, x, {}, slope)};
  }
};

}  // namespace ingot::ops
