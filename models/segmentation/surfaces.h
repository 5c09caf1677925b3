// Distances between the surfaces of two masks, with each part weighted by its area.
#pragma once

#include <span>

#include "io/volume/geometry.h"

namespace ingot::segmentation {

// By which of the voxels are inside: bit 4z + 2y + x stands for the one at (z, y, x).
std::array<double, 256> surface_element_areas(const Vector3& spacing);

// How far apart the surfaces of two masks lie, with each part weighted by its area.
struct SurfaceGap {
  double share_within;  // of both surfaces, that lies within the tolerance of the other
  double hd95;          // the larger of the two directions' 95th percentiles, in millimetres
};

// Bit 0 of a voxel is one mask, and bit 1 the other. Neither may be empty.
SurfaceGap compare_surfaces(std::span<const uint8_t> masks, const Index3& size,
                            const Vector3& spacing, double tolerance);

}  // namespace ingot::segmentation
