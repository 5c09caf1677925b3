#pragma once

#include "engine/ops/whole_volume.h"

namespace ingot::ops {

struct ArgMax {
  static constexpr std::string_view name = "arg_max";

  TensorType infer(const TensorType& logits) const {
    require(logits.is_activation(), "the input is not an activation");
    return labels_type(logits.samples(), logits.size());
  }
  Kernels lower(const Operand& y, const Operand& logits) const {
    return {kernels::ArgMax{logits.type.dtype, y.type.stored_elements(), logits.type.channels(),
                            y.as<int16_t>(), logits.rows()}};
  }
};

// Gives the lanes of kernels::MaskScore.
struct ScoreMask {
  static constexpr std::string_view name = "score_mask";
  std::array<float, 3> spacing;

  TensorType infer(const TensorType& predicted, const TensorType& labelled) const {
    require(mask_size(predicted) == mask_size(labelled), "the masks differ in size");
    return TensorType::vector(kernels::MaskScore::kCount);
  }
  Kernels lower(const Operand& y, const Operand& predicted, const Operand& labelled) const {
    return {kernels::ScoreMask{labelled.type.size(),
                               spacing,
                               y.floats(),
                               {predicted.as<int16_t>(), labelled.as<int16_t>()}}};
  }
};

}  // namespace ingot::ops
