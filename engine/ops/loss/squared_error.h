#pragma once

#include "engine/op.h"
#include "kernels/loss/squared_error.h"

namespace ingot::ops {

struct SquaredErrorGrad {
  static constexpr std::string_view name = "squared_error_grad";
  static constexpr OpTraits traits{.in_place = true};
  float scale;

  TensorType infer(const TensorType& x, const auto&... /*rest*/) const { return x; }
  Kernels lower(const Operand& dx, const Operand& x, const Operand& target,
                const Operand& dy) const {
    return {kernels::SquaredError{x.type.dtype, x.type.stored_elements() / kernels::kChannelPack,
                                  scale, dy.floats(), x.data, target.floats(), dx.data}};
  }
};

// scale * sum((x - target)^2).
struct SquaredError {
  static constexpr std::string_view name = "squared_error";
  float scale;

  TensorType infer(const TensorType& x, const TensorType& target) const {
    require(x.is_activation() && target == x.with_dtype(DType::f32),
            "the target is not the input's shape in float32");
    return TensorType::scalar();
  }
  Grads backward(Value dy, Value x, Value target) const {
    return {emit(SquaredErrorGrad{scale}, x, target, dy)};
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& target) const {
    return {kernels::SquaredError{x.type.dtype, x.type.stored_elements() / kernels::kChannelPack,
                                  scale, y.floats(), x.data, target.floats()}};
  }
};

}  // namespace ingot::ops
