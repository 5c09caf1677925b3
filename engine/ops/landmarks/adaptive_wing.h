#pragma once

#include "engine/ops/landmarks/heat_maps.h"
#include "kernels/landmarks/adaptive_wing.h"

namespace ingot::ops {

// The Adaptive Wing loss gives foreground pixels more weight. Targets are never negative, so this
// op stores the foreground flag in each target's sign bit.
struct MarkForeground {
  static constexpr std::string_view name = "mark_foreground";
  DType dtype;

  TensorType infer(const TensorType& targets) const {
    require(targets.dtype == DType::f32, "the targets are not float");
    return targets.with_dtype(dtype);
  }
  Kernels lower(const Operand& y, const Operand& targets) const {
    return {
        kernels::MarkForeground{dtype, y.type.extent(), grid_of(y.type), y.rows(), targets.rows()}};
  }
};

inline kernels::AdaptiveWing adaptive_wing(int batch, const Operand& y, const Operand& predictions,
                                           const Operand& marked) {
  const TensorType& type = predictions.type;
  const double elements = double(batch) * double(volume(type.size())) * type.channels();
  return {type.dtype,          type.stored_elements() / kernels::kChannelPack,
          float(1 / elements), predictions.data,
          marked.data,         y.data};
}

// Takes (predictions, marked targets, dy), and an optional gradient to add to the result.
struct AdaptiveWingGrad {
  static constexpr std::string_view name = "adaptive_wing_grad";
  int batch;

  TensorType infer(const TensorType& predictions, const auto&... /*rest*/) const {
    return predictions;
  }
  Kernels lower(const Operand& dx, const Operand& predictions, const Operand& marked,
                const Operand& dy, const Operand& other = {}) const {
    return {kernels::AdaptiveWingGrad{adaptive_wing(batch, dx, predictions, marked), dy.floats(),
                                      other.data}};
  }
};

// Gives this rank's part of the mean loss over a global batch of `batch` samples.
struct AdaptiveWing {
  static constexpr std::string_view name = "adaptive_wing";
  int batch;

  TensorType infer(const TensorType& predictions, const TensorType& marked) const {
    require(predictions.is_activation() && predictions == marked,
            "the targets do not fit the maps");
    return TensorType::scalar();
  }
  Grads backward(Value dy, Value predictions, Value marked) const {
    return {emit(AdaptiveWingGrad{batch}, predictions, marked, dy)};
  }
  Kernels lower(const Operand& y, const Operand& predictions, const Operand& marked) const {
    return {adaptive_wing(batch, y, predictions, marked)};
  }
};

}  // namespace ingot::ops
