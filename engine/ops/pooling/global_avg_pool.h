#pragma once

#include "engine/op.h"
#include "kernels/pooling/global_avg_pool.h"

namespace ingot::ops {

inline TensorType one_voxel_of(const TensorType& x) {
  require(x.is_activation(), "the input is not an activation");
  return TensorType::activation(x.dtype, x.samples(), {1, 1, 1}, x.channels());
}

struct GlobalAvgPoolGrad {
  static constexpr std::string_view name = "global_avg_pool_grad";
  static constexpr OpTraits traits{.strided = true};
  TensorType input;

  TensorType infer(const TensorType& /*dy*/) const { return input; }
  Kernels lower(const Operand& dx, const Operand& dy) const {
    return {kernels::GlobalAvgPool{input.dtype, true, input.extent(), dx.rows(), dy.rows()}};
  }
};

// Averages each sample's voxels into one.
struct GlobalAvgPool {
  static constexpr std::string_view name = "global_avg_pool";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& x) const { return one_voxel_of(x); }
  Grads backward(Value dy, Value x) const { return {emit(GlobalAvgPoolGrad{x.type()}, dy)}; }
  Kernels lower(const Operand& y, const Operand& x) const {
    return {kernels::GlobalAvgPool{x.type.dtype, false, x.type.extent(), x.rows(), y.rows()}};
  }
};

}  // namespace ingot::ops
