// Connected components of a mask, in time and memory that grow with its runs along the rows.
#pragma once

#include <span>

#include "kernels/portable.h"

namespace ingot::segmentation {

// Of each label above 0, where voxels join across faces, edges and corners. The first on a tie.
// Others stay too if they have more than `share` of its voxels.
void keep_largest_components(std::span<uint8_t> labels, const Index3& size, double share = 1);

// Sets to 1 the background that no path across faces joins to the volume's border.
void fill_holes(std::span<uint8_t> mask, const Index3& size);

}  // namespace ingot::segmentation
