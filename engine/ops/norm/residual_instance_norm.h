// The end of a residual block: leaky_relu(instance_norm(x) + residual), in one pass each way.
#pragma once

#include "engine/ops/elementwise/elementwise.h"
#include "engine/ops/norm/instance_norm.h"
#include "engine/ops/variables.h"
#include "kernels/norm/batch_norm.h"

namespace ingot::ops {

// Gives the gradient before the activation, whose sign only y shows. Its extra result is that of
// NormGradSums.
struct ResidualNormGradSums {
  static constexpr std::string_view name = "residual_norm_grad_sums";
  static constexpr OpTraits traits{.strided = true, .in_place = true};
  float slope;

  TensorType infer(const TensorType& dy, const auto&... /*rest*/) const { return dy; }
  Kernels lower(const Operand& gated, const Operand& dy, const Operand& x,
                const Operand& statistics, const Operand& y) const {
    const kernels::NormGradInputs inputs{
        norm_inputs(slope, false, x, statistics, {}, {}), dy.rows(), {}};
    return {kernels::GatedGradSums{
        {x.type.dtype, inputs, gated.extra_floats()}, y.rows(), gated.rows()}};
  }
};

// Takes the inputs of InstanceNorm, and the residual.
struct ResidualInstanceNorm {
  static constexpr std::string_view name = "residual_instance_norm";
  static constexpr OpTraits traits{.strided = true, .in_place = true, .cheap = true};
  float slope;

  TensorType infer(const TensorType& x, const TensorType& statistics, const TensorType& weight,
                   const TensorType& bias, const TensorType& residual) const {
    return same_type(InstanceNorm{}.infer(x, statistics, weight, bias), residual);
  }
  Grads backward_from_result(Value dy, Value y) const {
    const Value x = y.input(0), statistics = y.input(1);
    const Value gated = emit(ResidualNormGradSums{slope}, dy, x, statistics, y);
    const Value sums = emit(ExtraResult{statistics.type()}, gated);
    return {emit(NormInputGrad{1, false}, gated, x, statistics, y.input(2), y.input(3), sums),
            {},
            emit(NormParameterGrad{NormParameterGrad::Of::weight}, sums),
            emit(NormParameterGrad{NormParameterGrad::Of::bias}, sums),
            gated};
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& statistics,
                const Operand& weight, const Operand& bias, const Operand& residual) const {
    return {kernels::NormApplyAndAdd{
        {x.type.dtype, norm_inputs(slope, false, x, statistics, weight, bias), y.rows()},
        residual.rows()}};
  }
};

}  // namespace ingot::ops
