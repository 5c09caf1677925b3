// The elementwise ops and the layer norm of a transformer block.
#pragma once

#include "engine/ops/elementwise/dropout.h"
#include "engine/ops/variables.h"
#include "kernels/norm/layer_norm.h"

namespace ingot::ops {

// The extra result is the gradient of the bias.
struct DropPathGrad {
  static constexpr std::string_view name = "drop_path_grad";
  static constexpr OpTraits traits = kElementwise;
  DropoutSpec path;

  TensorType infer(const TensorType& dy, const TensorType& /*key*/) const { return dy; }
  Kernels lower(const Operand& dx, const Operand& dy, const Operand& key) const {
    return {kernels::ResidualGrad{dy.type.dtype, dy.type.extent(), dx.rows(), dx.extra_floats(),
                                  dy.rows(), path.with(key)}};
  }
};

// skip + drop_path(branch + bias).
struct ResidualAdd {
  static constexpr std::string_view name = "residual_add";
  static constexpr OpTraits traits = kElementwise;
  DropoutSpec path;

  TensorType infer(const TensorType& branch, const TensorType& skip, const TensorType& bias,
                   const TensorType& key = {}) const {
    path.check(key);
    return AddWithBias{}.infer(branch, skip, bias);
  }
  Grads backward(Value dy, Value /*branch*/, Value /*skip*/, Value bias, Value key = {}) const {
    if (!key) return {dy, dy, emit(ChannelSum{}, dy)};
    const Value dx = emit(DropPathGrad{path}, dy, key);
    return {dx, dy, emit(ExtraResult{bias.type()}, dx)};
  }
  kernels::ResidualAdd kernel(const Operand& y, const Operand& branch, const Operand& skip,
                              const Operand& bias, const Operand& key) const {
    return {y.type.dtype, y.type.extent(), y.rows(),      branch.rows(),
            skip.rows(),  bias.floats(),   path.with(key)};
  }
  Kernels lower(const Operand& y, const Operand& branch, const Operand& skip, const Operand& bias,
                const Operand& key = {}) const {
    return {kernel(y, branch, skip, bias, key)};
  }
};

// The extra result is the gradient of the bias.
struct GeluGrad {
  static constexpr std::string_view name = "gelu_grad";
  static constexpr OpTraits traits = kElementwise;

  TensorType infer(const TensorType& dy, const TensorType& x, const TensorType& /*bias*/) const {
    return same_type(dy, x);
  }
  Kernels lower(const Operand& dx, const Operand& dy, const Operand& x, const Operand& bias) const {
    return {kernels::ResidualGrad{dy.type.dtype,
                                  dy.type.extent(),
                                  dx.rows(),
                                  dx.extra_floats(),
                                  dy.rows(),
                                  {},
                                  x.rows(),
                                  bias.floats()}};
  }
};

// gelu(x + bias).
struct Gelu {
  static constexpr std::string_view name = "gelu";
  static constexpr OpTraits traits = kElementwise;

  TensorType infer(const TensorType& x, const TensorType& bias) const {
    return AddBias{}.infer(x, bias);
  }
  Grads backward(Value dy, Value x, Value bias) const {
    const Value dx = emit(GeluGrad{}, dy, x, bias);
    return {dx, emit(ExtraResult{bias.type()}, dx)};
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& bias) const {
    return {kernels::Gelu{x.type.dtype, x.type.extent(), y.rows(), x.rows(), bias.floats()}};
  }
};

// The extra results are the weight and bias gradients. The optional `other` is added to dx.
struct LayerNormGrad {
  static constexpr std::string_view name = "layer_norm_grad";
  static constexpr OpTraits traits{.strided = true};
  float epsilon;

  TensorType infer(const TensorType& dy, const auto&... /*rest*/) const { return dy; }
  Kernels lower(const Operand& dx, const Operand& dy, const Operand& x, const Operand& weight,
                const Operand& other = {}) const {
    return {kernels::LayerNormGrad{x.type.dtype,
                                   {x.type.extent(), epsilon, x.rows(), weight.floats()},
                                   dy.rows(),
                                   other.rows(),
                                   dx.rows(),
                                   dx.extra_floats(0),
                                   dx.extra_floats(1)}};
  }
};

struct LayerNorm {
  static constexpr std::string_view name = "layer_norm";
  static constexpr OpTraits traits{.strided = true};
  float epsilon;

  TensorType infer(const TensorType& x, const TensorType& weight, const TensorType& bias) const {
    require(x.channels() == x.pitch(), "the channels do not fill whole packs");
    return AddBias{}.infer(x, same_type(weight, bias));
  }
  Grads backward(Value dy, Value x, Value weight, Value bias) const {
    const Value dx = emit(LayerNormGrad{epsilon}, dy, x, weight);
    return {dx, emit(ExtraResult{weight.type(), 0}, dx), emit(ExtraResult{bias.type(), 1}, dx)};
  }
  kernels::LayerNorm kernel(const kernels::Rows& y, const Operand& x, const Operand& weight,
                            const Operand& bias) const {
    return {x.type.dtype, {x.type.extent(), epsilon, x.rows(), weight.floats()}, bias.floats(), y};
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& weight,
                const Operand& bias) const {
    return {kernel(y.rows(), x, weight, bias)};
  }
};

// A ResidualAdd whose extra result is the layer norm of its sum. Only fusion emits it. The inputs
// are the norm's weight and bias, followed by those of the ResidualAdd.
struct ResidualAddAndNorm {
  static constexpr std::string_view name = "residual_add_and_norm";
  static constexpr OpTraits traits{.strided = true};
  ResidualAdd sum;
  LayerNorm norm;

  TensorType infer(std::span<const TensorType> inputs) const { return inputs[2]; }
  Kernels lower(const Operand& y, std::span<const Operand> in) const {
    kernels::LayerNorm k = norm.kernel({y.extra[0], y.type.pitch()}, y, in[0], in[1]);
    k.sum = sum.kernel(y, in[2], in[3], in[4], in.size() > 5 ? in[5] : Operand{});
    return {k};
  }
};

}  // namespace ingot::ops
