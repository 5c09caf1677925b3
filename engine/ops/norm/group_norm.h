// Group norm of x plus an optional `shift`: a one-voxel activation, such as a time embedding.
#pragma once

#include "engine/ops/norm/instance_norm.h"
#include "engine/ops/pooling/global_avg_pool.h"
#include "engine/ops/variables.h"
#include "kernels/norm/group_norm.h"

namespace ingot::ops {

struct GroupNormParams {
  int groups;
  bool silu;

  kernels::Groups of(const TensorType& x) const {
    return {x.extent(), x.channels(), x.channels() / groups};
  }
  kernels::GroupNormInputs inputs(const Operand& x, const Operand& statistics,
                                  const Operand& weight, const Operand& bias) const {
    return {of(x.type), silu, x.rows(), statistics.floats(), weight.floats(), bias.floats()};
  }
};

struct GroupStatistics {
  static constexpr std::string_view name = "group_statistics";
  static constexpr OpTraits traits{.strided = true};
  GroupNormParams params;
  float epsilon;

  TensorType infer(const TensorType& x, const TensorType& shift = {}) const {
    require(x.is_activation() && x.channels() % params.groups == 0,
            "the channels do not make whole groups");
    require(shift == TensorType{} || shift == one_voxel_of(x), "the shift does not fit");
    return {DType::f32, {x.samples(), kernels::Groups::kRows, x.channels()}, Layout::channels};
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& shift = {}) const {
    return {kernels::GroupStatistics{x.type.dtype, params.of(x.type), epsilon, y.floats(), x.rows(),
                                     shift.rows()}};
  }
};

struct GroupNormGradSums {
  static constexpr std::string_view name = "group_norm_grad_sums";
  static constexpr OpTraits traits{.strided = true};
  GroupNormParams params;

  TensorType infer(const TensorType& dy, const auto&... /*rest*/) const {
    return pair_for_each_channel(dy);
  }
  Kernels lower(const Operand& y, const Operand& dy, const Operand& x, const Operand& statistics,
                const Operand& weight, const Operand& bias) const {
    return {kernels::GroupNormGradSums{x.type.dtype, params.inputs(x, statistics, weight, bias),
                                       dy.rows(), y.floats()}};
  }
};

// Computes the part of dx that flows through the statistics. The extra result is the gradient of
// the shift. The shift is an input only to keep it alive, so that the norm can be recomputed.
struct GroupNormPaths {
  static constexpr std::string_view name = "group_norm_paths";
  GroupNormParams params;
  TensorType input;

  TensorType infer(const TensorType& sums, const auto&... /*rest*/) const { return sums; }
  Kernels lower(const Operand& y, const Operand& sums, const Operand& statistics,
                const Operand& weight, const Operand& /*shift*/ = {}) const {
    return {kernels::GroupNormPaths{input.dtype,
                                    params.of(input),
                                    y.floats(),
                                    {y.extra[0], input.pitch()},
                                    sums.floats(),
                                    statistics.floats(),
                                    weight.floats()}};
  }
};

struct GroupNormInputGrad {
  static constexpr std::string_view name = "group_norm_input_grad";
  static constexpr OpTraits traits{.strided = true, .in_place = true};
  GroupNormParams params;

  TensorType infer(const TensorType& dy, const auto&... /*rest*/) const { return dy; }
  Kernels lower(const Operand& dx, const Operand& dy, const Operand& x, const Operand& statistics,
                const Operand& weight, const Operand& bias, const Operand& paths,
                const Operand& other = {}) const {
    return {kernels::GroupNormInputGrad{x.type.dtype, params.inputs(x, statistics, weight, bias),
                                        paths.floats(), dx.rows(), dy.rows(), other.rows()}};
  }
};

// `statistics` must come from the same x and shift, whose gradients include the path through them.
struct GroupNorm {
  static constexpr std::string_view name = "group_norm";
  static constexpr OpTraits traits{.strided = true, .in_place = true, .cheap = true};
  GroupNormParams params;

  TensorType infer(const TensorType& x, const TensorType& statistics, const TensorType& weight,
                   const TensorType& bias, const TensorType& shift = {}) const {
    require(statistics == GroupStatistics{params, 0}.infer(x, shift) &&
                weight == TensorType::vector(x.channels()) && bias == weight,
            "the statistics, weight and bias do not fit the input");
    return x;
  }
  Grads backward(Value dy, Value x, Value statistics, Value weight, Value bias,
                 Value shift = {}) const {
    const Value sums = emit(GroupNormGradSums{params}, dy, x, statistics, weight, bias);
    const GroupNormPaths join{params, x.type()};
    const Value paths =
        shift ? emit(join, sums, statistics, weight, shift) : emit(join, sums, statistics, weight);
    const Value shift_grad = shift ? emit(ExtraResult{shift.type()}, paths) : Value{};
    return {emit(GroupNormInputGrad{params}, dy, x, statistics, weight, bias, paths),
            {},
            emit(NormParameterGrad{NormParameterGrad::Of::weight}, sums),
            emit(NormParameterGrad{NormParameterGrad::Of::bias}, sums),
            shift_grad};
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& statistics,
                const Operand& weight, const Operand& bias, const Operand& /*shift*/ = {}) const {
    return {kernels::GroupNorm{x.type.dtype, params.inputs(x, statistics, weight, bias), y.rows()}};
  }
};

}  // namespace ingot::ops
