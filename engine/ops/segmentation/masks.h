#pragma once

#include "engine/ops/augment/whole_volume.h"
#include "kernels/segmentation/masks.h"
#include "kernels/segmentation/resized_labels.h"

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

// Moves a mask to another grid. See kernels::GatherMask for the offsets.
struct GatherMask {
  static constexpr std::string_view name = "gather_mask";
  Index3 size;

  TensorType infer(const TensorType& mask, const TensorType& offsets) const {
    mask_size(mask);
    require(offsets == TensorType{DType::i32, {int64_t{size[0]} + size[1] + size[2]}},
            "it needs an offset for each place along each axis");
    return labels_type(1, size);
  }
  Kernels lower(const Operand& y, const Operand& mask, const Operand& offsets) const {
    return {kernels::GatherMask{size, y.as<int16_t>(), mask.as<int16_t>(), offsets.as<int32_t>()}};
  }
};

inline TensorType slab_type() { return {DType::u8, {sizeof(kernels::Slab)}}; }

// The arg-max of one sample's trilinearly resized logits, for one kernels::Slab of the result.
struct ResizedLabels {
  static constexpr std::string_view name = "resized_labels";
  int64_t voxels;  // in a slab

  TensorType infer(const TensorType& logits, const TensorType& slab) const {
    require(logits.is_activation() && logits.samples() == 1 && logits.channels() <= 256 &&
                slab == slab_type(),
            "it needs one sample's logits, of up to 256 classes, and a slab");
    return {DType::u8, {voxels}};
  }
  Kernels lower(const Operand& y, const Operand& logits, const Operand& slab) const {
    return {kernels::ResizedLabels{logits.type.dtype, logits.type.size(), logits.type.channels(),
                                   voxels, y.as<uint8_t>(), logits.rows(),
                                   slab.as<kernels::Slab>()}};
  }
};

// Gives a vector of overlap and surface metrics, indexed by kernels::MaskScore.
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
