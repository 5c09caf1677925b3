// The area of the surface that marching cubes puts between eight neighbouring voxels.
#pragma once

#include "io/volume/geometry.h"

namespace ingot::segmentation {

// By which of the voxels are inside: bit 4z + 2y + x stands for the one at (z, y, x).
std::array<double, 256> surface_element_areas(const Vector3& spacing);

}  // namespace ingot::segmentation
