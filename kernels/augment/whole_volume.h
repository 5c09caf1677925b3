// Affine augmentation and standardisation of a whole volume, which keeps its size.
#pragma once

#include <algorithm>

#include "kernels/core/interpolation.h"
#include "kernels/core/random.h"
#include "kernels/core/skeletons.h"

namespace ingot::kernels {

struct MakeKey {
  static constexpr std::string_view name = "make_key";
  uint64_t seed;
  int32_t sample;
  SampleKey* key;
  const int64_t* step;
};

// The scale, angle and mirror are drawn independently for each axis.
struct AffineParams {
  float smallest_scale = 1;
  float largest_scale = 1;
  float largest_angle = 0;
  float mirror_probability = 0;
  unsigned mirror_axes = 7;  // a bit for each axis
};

// Draws the matrix that maps an output voxel to its source, both relative to the volume's centre.
struct SampleAffine {
  static constexpr std::string_view name = "sample_affine";
  AffineParams params;
  Matrix3* matrix;
  const SampleKey* key;
};

// Applies an affine matrix, with trilinear interpolation for an image and nearest neighbour for
// labels. As in ITK, a volume ends half a voxel past its last voxel's centre.
template <class Voxel>
struct Resample {
  static constexpr std::string_view name =
      std::is_same_v<Voxel, float> ? "resample_image" : "resample_labels";
  Index3 size;
  Voxel outside;
  Voxel* to;
  const Voxel* from;
  const Matrix3* matrix;
};

// Shifts and scales each plane so that its positive voxels have a mean of 0 and a sample standard
// deviation of 1. If they are all equal, it only shifts. `to` may be `from`.
struct Standardise {
  static constexpr std::string_view name = "standardise";
  int planes;
  int64_t voxels;
  float* to;
  const float* from;
};

}  // namespace ingot::kernels
