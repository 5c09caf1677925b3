// Instance norm. A `slope` other than 1 means that a leaky ReLU has been fused into the op.
#pragma once

#include "engine/ops/elementwise/dropout.h"
#include "kernels/norm/norm.h"

namespace ingot::ops {

inline TensorType pair_for_each_channel(const TensorType& x) {
  return {DType::f32, {x.samples(), 2, x.channels()}, Layout::channels};
}

inline kernels::NormInputs norm_inputs(float slope, bool gelu, const Operand& x,
                                       const Operand& statistics, const Operand& weight,
                                       const Operand& bias) {
  return {x.type.extent(), slope,         x.rows(), statistics.floats(),
          weight.floats(), bias.floats(), gelu};
}

struct NormStatistics {
  static constexpr std::string_view name = "norm_statistics";
  static constexpr OpTraits traits{.strided = true};
  float epsilon;
  DropoutSpec channels = {};  // drops whole channels before the norm

  TensorType infer(const TensorType& x, const TensorType& key = {}) const {
    channels.check(key);
    require(x.is_activation(), "the input is not an activation");
    return pair_for_each_channel(x);
  }
  kernels::NormStatistics kernel(float* y, const Operand& x, const Operand& key) const {
    return {x.type.dtype, x.type.extent(),   x.type.channels(), epsilon, y,
            x.rows(),     channels.with(key)};
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& key = {}) const {
    return {kernel(y.floats(), x, key)};
  }
};

// The reductions of the backward pass. The optional last input is a second gradient to add to dy.
struct NormGradSums {
  static constexpr std::string_view name = "norm_grad_sums";
  static constexpr OpTraits traits{.strided = true};
  float slope;
  bool gelu;

  TensorType infer(const TensorType& dy, const auto&... /*rest*/) const {
    return pair_for_each_channel(dy);
  }
  Kernels lower(const Operand& y, const Operand& dy, const Operand& x, const Operand& statistics,
                const Operand& weight, const Operand& bias, const Operand& more_dy = {}) const {
    return {kernels::NormGradSums{
        x.type.dtype,
        {norm_inputs(slope, gelu, x, statistics, weight, bias), dy.rows(), more_dy.rows()},
        y.floats()}};
  }
};

// Takes the same inputs as NormGradSums, with that op's result inserted after the bias.
struct NormInputGrad {
  static constexpr std::string_view name = "norm_input_grad";
  static constexpr OpTraits traits{.strided = true, .in_place = true};
  float slope;
  bool gelu;

  TensorType infer(const TensorType& dy, const auto&... /*rest*/) const { return dy; }
  Kernels lower(const Operand& dx, const Operand& dy, const Operand& x, const Operand& statistics,
                const Operand& weight, const Operand& bias, const Operand& sums,
                const Operand& more_dy = {}) const {
    return {kernels::NormInputGrad{
        x.type.dtype,
        {norm_inputs(slope, gelu, x, statistics, weight, bias), dy.rows(), more_dy.rows()},
        sums.floats(),
        dx.rows()}};
  }
};

struct NormParameterGrad {
  enum class Of : uint8_t { bias, weight };
  static constexpr std::string_view name = "norm_parameter_grad";
  static constexpr OpTraits traits{.on_side_stream = true};
  Of parameter;

  TensorType infer(const TensorType& sums) const { return TensorType::vector(sums.channels()); }
  Kernels lower(const Operand& y, const Operand& sums) const {
    return {kernels::NormParameterGrad{
        {sums.type.samples(), 1, sums.type.pitch()}, int(parameter), y.floats(), sums.floats()}};
  }
};

// `statistics` must be those of x, because the gradient of x includes the path through them. With
// `gelu`, an optional residual is added after the GELU.
struct InstanceNorm {
  static constexpr std::string_view name = "instance_norm";
  static constexpr OpTraits traits{.strided = true, .in_place = true, .cheap = true};
  float slope = 1;
  bool gelu = false;

  TensorType infer(const TensorType& x, const TensorType& statistics, const TensorType& weight,
                   const TensorType& bias, const TensorType& residual = {}) const {
    require(residual == TensorType{} || (gelu && residual == x), "the residual does not fit");
    require(x.is_activation() && statistics == pair_for_each_channel(x) &&
                weight == TensorType::vector(x.channels()) && bias == weight,
            "the statistics, weight and bias do not fit the input");
    return x;
  }
  Grads backward(Value dy, Value x, Value statistics, Value weight, Value bias,
                 Value residual = {}) const {
    const Value sums = emit(NormGradSums{slope, gelu}, dy, x, statistics, weight, bias);
    return {emit(NormInputGrad{slope, gelu}, dy, x, statistics, weight, bias, sums),
            {},
            emit(NormParameterGrad{NormParameterGrad::Of::weight}, sums),
            emit(NormParameterGrad{NormParameterGrad::Of::bias}, sums),
            residual ? dy : Value{}};
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& statistics,
                const Operand& weight, const Operand& bias, const Operand& residual = {}) const {
    const kernels::NormApply k{x.type.dtype, norm_inputs(slope, gelu, x, statistics, weight, bias),
                               y.rows()};
    if (gelu) return {kernels::NormApplyGelu{k, residual.rows()}};
    return {k};
  }
};

}  // namespace ingot::ops
