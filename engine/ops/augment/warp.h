// Augmentation of whole volumes that all have the same size.
#pragma once

#include "engine/ops/layout/rearrange.h"
#include "kernels/augment/slice_intensity.h"
#include "kernels/augment/warp.h"

namespace ingot::ops {

// Gathers a batch from the stored images and labels, and warps it. `slots` is [steps, batch], and
// indexes the stored volumes. The result is float planes. The extra result is their labels, and the
// graph must use it, because the kernel always writes it.
struct WarpSamples {
  static constexpr std::string_view name = "warp_samples";
  kernels::WarpParams params;

  TensorType infer(const TensorType& step, const TensorType& slots, const TensorType& images,
                   const TensorType& labels) const {
    require(step.dtype == DType::i64 && slots.dtype == DType::i32 && slots.shape.size() == 2,
            "it needs a step counter and a table of slots");
    require(images.dtype == DType::f32 && labels == images.with_dtype(DType::u8),
            "the store's labels do not fit its images");
    return planes_type(slots.channels(), 1, images.size());
  }
  Kernels lower(const Operand& y, const Operand& step, const Operand& slots, const Operand& images,
                const Operand& labels) const {
    return {kernels::WarpSamples{params, y.type.samples(), images.type.size(), slots.type.samples(),
                                 y.floats(), reinterpret_cast<int16_t*>(y.extra[0]),
                                 images.floats(), labels.as<uint8_t>(), slots.as<int32_t>(),
                                 step.as<int64_t>()}};
  }
};

struct AugmentSlices {
  static constexpr std::string_view name = "augment_slices";
  static constexpr OpTraits traits{.in_place = true};
  kernels::IntensityParams params;

  TensorType infer(const TensorType& planes, const TensorType& step) const {
    require(step.dtype == DType::i64, "it needs a step counter");
    return planes_type(planes.samples(), 1, plane_size(planes));
  }
  Kernels lower(const Operand& y, const Operand& planes, const Operand& step) const {
    Index3 size = plane_size(y.type);
    const int slices = params.in_plane ? std::exchange(size[0], 1) : 1;
    return overwriting(y, planes,
                       kernels::AugmentSlices{{params, y.type.samples(), slices, size, y.floats(),
                                               step.as<int64_t>()}});
  }
};

}  // namespace ingot::ops
