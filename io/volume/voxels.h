// Builds a Volume from raw voxels in a file or in memory. The caller adds a name to errors.
#pragma once

#include "io/volume/volume.h"

namespace ingot::formats {

enum class Scalar : uint8_t { u8, i8, u16, i16, u32, i32, u64, i64, f32, f64 };

constexpr size_t size_of(Scalar scalar) {
  return std::array<size_t, 10>{1, 1, 2, 2, 4, 4, 8, 8, 4, 8}[size_t(scalar)];
}

// Writes raw[i * stride] * slope + intercept for each element of `to`.
void to_floats(const std::byte* raw, Scalar scalar, int64_t stride, std::span<float> to,
               double slope = 1, double intercept = 0);

// Sets the size and channels from a file's axes, fastest first. Call it before allocating.
void set_dimensions(Volume& volume, std::span<const int64_t> dimensions, int64_t components);

// Reslicing tools write NaN where the new grid lies outside the scan. This sets the NaN voxels that
// are connected to the border to 0, which later counts as outside, as it does in ITK. A channel
// of nothing but NaN is left for check_values to refuse.
void clear_surrounding_nan(Volume& volume);

// Refuses an impossible geometry, and NaN or infinite voxels.
void check_values(const Volume& volume);

}  // namespace ingot::formats
