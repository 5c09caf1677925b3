// Changes a volume's size as nnU-Net does. Voxel j of m reads (j + 0.5) n / m - 0.5 of n, with the
// edges extended and no anti-aliasing.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "io/volume/geometry.h"
#include "kernels/segmentation/sliding_windows.h"

namespace ingot::segmentation {

struct Resizing {
  Index3 from;
  Index3 to;
  // An axis so coarse that blending its slices would invent anatomy. It takes the nearest slice.
  std::optional<int> coarse_axis = {};
};

std::optional<int> coarse_axis(const Vector3& source_spacing, const Vector3& target_spacing);

// An interpolating cubic B-spline, clipped to the input's range: each slice's, with a coarse axis.
std::vector<float> resize_cubic(std::span<const float> image, const Resizing& resizing,
                                int threads = 1);

std::array<std::vector<kernels::LinearTap>, 3> linear_taps(const Resizing& resizing);
// The highest label whose interpolated indicator reaches a half, or 0.
std::vector<int16_t> resize_labels(std::span<const int16_t> labels, const Resizing& resizing);

}  // namespace ingot::segmentation
