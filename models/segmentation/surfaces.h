// How far apart the surfaces of two masks lie, with each part weighted by its area.
#pragma once

#include <span>

#include "io/volume/geometry.h"

namespace ingot::segmentation {

struct SurfaceGap {
  double share_within;  // of both surfaces, that lies within the tolerance of the other
  double hd95;          // the larger of the two directions' 95th percentiles, in millimetres
};

// Bit 0 of a voxel is one mask, and bit 1 the other. Neither may be empty.
SurfaceGap compare_surfaces(std::span<const uint8_t> masks, const Index3& size,
                            const Vector3& spacing, double tolerance);

}  // namespace ingot::segmentation
