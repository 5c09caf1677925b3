#pragma once

#include "engine/op.h"

namespace ingot::ops {

inline TensorType one_voxel_of(const TensorType& x) {
  require(x.is_activation(), "the input is not an activation");
  return TensorType::activation(x.dtype, x.samples(), {1, 1, 1}, x.channels());
}

struct SpatialMeanGrad {
  static constexpr std::string_view name = "spatial_mean_grad";
  static constexpr OpTraits traits{.strided = true};
  TensorType input;

  TensorType infer(const TensorType& /*dy*/) const { return input; }
  Kernels lower(const Operand& dx, const Operand& dy) const {
    return {kernels::SpatialMean{input.dtype, true, input.extent(), dx.rows(), dy.rows()}};
  }
};

// Gives one voxel for each sample.
struct SpatialMean {
  static constexpr std::string_view name = "spatial_mean";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& x) const { return one_voxel_of(x); }
  Grads backward(Value dy, Value x) const { return {emit(SpatialMeanGrad{x.type()}, dy)}; }
  Kernels lower(const Operand& y, const Operand& x) const {
    return {kernels::SpatialMean{x.type.dtype, false, x.type.extent(), x.rows(), y.rows()}};
  }
};

}  // namespace ingot::ops
