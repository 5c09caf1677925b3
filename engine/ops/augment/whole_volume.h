// Augmentation of one whole volume at a time. See kernels/augment/whole_volume.h.
#pragma once

#include "engine/ops/layout/rearrange.h"
#include "kernels/augment/whole_volume.h"

namespace ingot::ops {

inline TensorType key_type() { return {DType::u8, {sizeof(kernels::SampleKey)}}; }

// Returns the spatial size of `labels`, and checks that they hold exactly one sample.
inline Index3 mask_size(const TensorType& labels) {
  require(labels.shape.size() == 4 && labels == labels_type(1, labels.size()),
          "{} is not the labels of one sample", labels.text());
  return labels.size();
}

// Makes the key of one sample's random numbers from the seed and the step counter.
struct MakeKey {
  static constexpr std::string_view name = "make_key";
  uint64_t seed;
  int32_t sample;

  TensorType infer(const TensorType& step) const {
    require(step.dtype == DType::i64, "it needs a step counter");
    return key_type();
  }
  Kernels lower(const Operand& y, const Operand& step) const {
    return {kernels::MakeKey{seed, sample, y.as<kernels::SampleKey>(), step.as<int64_t>()}};
  }
};

struct SampleAffine {
  static constexpr std::string_view name = "sample_affine";
  kernels::AffineParams params;

  TensorType infer(const TensorType& key) const {
    require(key == key_type(), "it needs a key");
    return {DType::f32, {3, 3}};
  }
  Kernels lower(const Operand& y, const Operand& key) const {
    return {kernels::SampleAffine{params, y.as<kernels::Matrix3>(), key.as<kernels::SampleKey>()}};
  }
};

// Resamples one float plane, or one sample's labels, through a 3x3 matrix.
struct Resample {
  static constexpr std::string_view name = "resample";
  float outside;

  TensorType infer(const TensorType& x, const TensorType& matrix) const {
    require(matrix == TensorType{DType::f32, {3, 3}}, "the matrix is not 3 x 3");
    return x.dtype == DType::i16 ? labels_type(1, mask_size(x)) : planes_type(1, 1, plane_size(x));
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& matrix) const {
    const auto* transform = matrix.as<kernels::Matrix3>();
    if (x.type.dtype == DType::i16) {
      return {kernels::Resample<int16_t>{x.type.size(), int16_t(outside), y.as<int16_t>(),
                                         x.as<int16_t>(), transform}};
    }
    return {
        kernels::Resample<float>{plane_size(x.type), outside, y.floats(), x.floats(), transform}};
  }
};

struct Standardise {
  static constexpr std::string_view name = "standardise";
  static constexpr OpTraits traits{.in_place = true};

  TensorType infer(const TensorType& planes) const {
    return planes_type(planes.samples(), int(planes.shape.at(1)), plane_size(planes));
  }
  Kernels lower(const Operand& y, const Operand& planes) const {
    return {kernels::Standardise{int(y.type.shape[0] * y.type.shape[1]), volume(plane_size(y.type)),
                                 y.floats(), planes.floats()}};
  }
};

}  // namespace ingot::ops
