// Crops a scan to the box that a network sees, resizes it, and pastes the labels back.
#pragma once

#include "io/volume/volume.h"
#include "models/segmentation/box.h"

namespace ingot::phtrans {

using segmentation::Box;

// Returns the training crop: the labels' bounding box, with the margin rounded down to voxels.
Box box_around_labels(std::span<const int16_t> labels, const Geometry& grid, double margin_mm);
// Returns the prediction crop: the bounding box of `mask`, scaled to `grid`, widened by the margin
// and with both ends rounded down. It is empty if the mask is.
Box box_around_mask(std::span<const uint8_t> mask, const Index3& mask_size, const Geometry& grid,
                    double margin_mm);

// These two check a spacing when there is no training spacing to compare it with. A spacing in
// metres would make the margin cover the whole scan.
void warn_if_in_metres(const std::string& subject, const Vector3& spacing);
// Refuses voxels that are flatter than any scanner's.
void check_anisotropy(const std::string& subject, const Vector3& spacing);

// Crops `box` from a volume of that `size`, and resizes it to `to`.
std::vector<uint8_t> resize_nearest(std::span<const int16_t> labels, const Index3& size,
                                    const Box& box, const Index3& to);
// Crops and resizes in one pass, and so reads only the few voxels of a large CT that it needs.
std::vector<float> resize_trilinear(std::span<const float> image, const Index3& size,
                                    const Box& box, const Index3& to);

// Returns a whole volume, with values[label] in the box and 0 elsewhere.
std::vector<uint16_t> pasted(std::span<const uint8_t> labels, const Index3& size, const Box& box,
                             std::span<const int> values);

// Scales to mean 0 and standard deviation 1. As in NumPy, the variance divides by n - `ddof`, which
// is 0 in training and 1 in prediction.
void standardise(std::span<float> image, int ddof);

}  // namespace ingot::phtrans
