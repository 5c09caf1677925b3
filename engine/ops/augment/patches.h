// Patch sampling and augmentation. See kernels/augment/patches.h and kernels/augment/intensity.h.
// `step` is the step counter on the device, which keys the random numbers. Arrays of structs are
// passed as byte tensors.
#pragma once

#include "engine/ops/layout/rearrange.h"
#include "kernels/augment/intensity.h"
#include "kernels/augment/patches.h"

namespace ingot::ops {

struct SamplePatches {
  static constexpr std::string_view name = "sample_patches";
  kernels::PatchParams params;

  TensorType infer(const TensorType& step, const TensorType& cases, const TensorType& /*lists*/,
                   const TensorType& /*locations*/) const {
    require(step.dtype == DType::i64 && cases.bytes() >= sizeof(kernels::StoredCase),
            "drawing needs a step counter and at least one case");
    return {DType::u8, {params.batch, sizeof(kernels::Patch)}};
  }
  Kernels lower(const Operand& y, const Operand& step, const Operand& cases, const Operand& lists,
                const Operand& locations) const {
    return {kernels::SamplePatches{params, y.as<kernels::Patch>(), step.as<int64_t>(),
                                   cases.as<kernels::StoredCase>(),
                                   int(cases.type.bytes() / sizeof(kernels::StoredCase)),
                                   lists.as<kernels::LocationList>(), locations.as<int32_t>()}};
  }
};

struct CropImages {
  static constexpr std::string_view name = "crop_images";
  kernels::PatchParams params;
  int channels;

  TensorType infer(const TensorType& /*patches*/, const TensorType& /*images*/) const {
    return planes_type(params.batch, channels, params.size);
  }
  Kernels lower(const Operand& y, const Operand& patches, const Operand& images) const {
    return {kernels::CropImages{params, channels, y.floats(), patches.as<kernels::Patch>(),
                                images.floats()}};
  }
};

struct CropLabels {
  static constexpr std::string_view name = "crop_labels";
  kernels::PatchParams params;
  int channels = 1;
  int channel = 0;

  TensorType infer(const TensorType& /*patches*/, const TensorType& /*labels*/,
                   const TensorType& /*opposite*/) const {
    return labels_type(params.batch, params.size);
  }
  Kernels lower(const Operand& y, const Operand& patches, const Operand& labels,
                const Operand& opposite) const {
    return {kernels::CropLabels{params, y.as<int16_t>(), patches.as<kernels::Patch>(),
                                labels.as<int16_t>(), opposite.as<int16_t>(), channels, channel}};
  }
};

struct AugmentIntensity {
  static constexpr std::string_view name = "augment_intensity";
  static constexpr OpTraits traits{.in_place = true};
  kernels::IntensityParams params;

  TensorType infer(const TensorType& planes, const TensorType& step) const {
    require(volume(plane_size(planes)) > 0 && step.dtype == DType::i64, "it needs a step counter");
    return planes;
  }
  Kernels lower(const Operand& y, const Operand& planes, const Operand& step) const {
    return overwriting(
        y, planes,
        kernels::AugmentIntensity{params, y.type.samples(), int(y.type.shape[1]),
                                  plane_size(y.type), y.floats(), step.as<int64_t>()});
  }
};

struct MaskOutside {
  static constexpr std::string_view name = "mask_outside";
  static constexpr OpTraits traits{.in_place = true};

  TensorType infer(const TensorType& planes, const TensorType& labels,
                   const TensorType& chosen) const {
    require(labels == labels_type(planes.samples(), plane_size(planes)) &&
                chosen == TensorType{DType::u8, {planes.shape[1]}},
            "the labels and the chosen channels do not fit the planes");
    return planes;
  }
  Kernels lower(const Operand& y, const Operand& planes, const Operand& labels,
                const Operand& chosen) const {
    return overwriting(
        y, planes,
        kernels::MaskOutside{y.type.samples(), int(y.type.shape[1]), volume(labels.type.size()),
                             y.floats(), labels.as<int16_t>(), chosen.as<uint8_t>()});
  }
};

struct OutsideToBackground {
  static constexpr std::string_view name = "outside_to_background";
  static constexpr OpTraits traits{.in_place = true};

  TensorType infer(const TensorType& labels) const { return labels; }
  Kernels lower(const Operand& y, const Operand& labels) const {
    return {kernels::OutsideToBackground{y.type.stored_elements(), y.as<int16_t>(),
                                         labels.as<int16_t>()}};
  }
};

}  // namespace ingot::ops
