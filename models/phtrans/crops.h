// The box of a scan that a network sees, and the way to the network's size and back.
#pragma once

#include "io/volume/volume.h"
#include "models/segmentation/box.h"

namespace ingot::phtrans {

using segmentation::Box;

// Training rounds the margin down. Prediction rounds the widened box's ends down.
Box box_around_labels(std::span<const int16_t> labels, const Geometry& grid, double margin_mm);
// Empty if the mask is, which covers the whole grid at its own size.
Box box_around_mask(std::span<const uint8_t> mask, const Index3& mask_size, const Geometry& grid,
                    double margin_mm);

// These two check a spacing where there is no usual one to compare it with. In metres, the box's
// margin would cover the whole scan.
void warn_if_in_metres(const std::string& subject, const Vector3& spacing);
// Refuses voxels that are flatter than any scanner's.
void check_anisotropy(const std::string& subject, const Vector3& spacing);

// Each takes the box out of a volume of that `size`.
std::vector<uint8_t> resize_nearest(std::span<const int16_t> labels, const Index3& size,
                                    const Box& box, const Index3& to);
// It reads only the voxels that it needs, which are few of a CT's.
std::vector<float> resize_trilinear(std::span<const float> image, const Index3& size,
                                    const Box& box, const Index3& to);

// A whole volume, with values[label] in the box and 0 elsewhere.
std::vector<uint16_t> pasted(std::span<const uint8_t> labels, const Index3& size, const Box& box,
                             std::span<const int> values);

// To a mean of 0 and a deviation of 1. Training divides the squares by n, and prediction by n - 1.
void standardise(std::span<float> image, int lost_degrees);

}  // namespace ingot::phtrans
