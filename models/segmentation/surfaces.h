// Distances between the surfaces of two masks, with each part weighted by its area.
#pragma once

#include <span>

#include "io/volume/geometry.h"

namespace ingot::segmentation {

// Returns the surface area within a 2x2x2 neighbourhood, for each pattern of inside voxels. Bit 4z
// + 2y + x of the index stands for the voxel at (z, y, x).
std::array<double, 256> surface_element_areas(const Vector3& spacing);

struct SurfaceDistances {
  double nsd;   // the fraction of both surfaces within the tolerance of the other
  double hd95;  // the larger of the two directions' 95th percentiles, in millimetres
};

// Bit 0 of a voxel is one mask, and bit 1 the other. Neither may be empty. If they are `planar`,
// they have one slice, and their outlines are compared.
SurfaceDistances compare_surfaces(std::span<const uint8_t> masks, const Index3& size,
                                  const Vector3& spacing, double tolerance, bool planar = false);

}  // namespace ingot::segmentation
