// A scan's grid as the networks see it. Its voxels stay as the file has them, and boxes on this
// grid are read from them, and written back, through the flips.
#pragma once

#include "io/volume.h"
#include "models/segmentation/box.h"

namespace ingot::phtrans {

using segmentation::Box;

class OrientedGrid {
 public:
  // With `orients`, an axis is flipped if its diagonal entry in the RAS affine is negative.
  OrientedGrid(const Geometry& stored, bool orients);

  Box whole() const { return {{}, size_}; }
  // Training rounds the margin down. Prediction rounds the widened box's ends down.
  Box around_labels(std::span<const int16_t> stored, double margin_mm) const;
  // Empty if the mask is, which covers the whole grid at its own size.
  Box around_mask(std::span<const uint8_t> mask, const Index3& mask_size, double margin_mm) const;

  template <class T>
  std::vector<T> cut(std::span<const T> stored, const Box& box) const {
    std::vector<T> part;
    part.reserve(volume(box.size));
    for_stored(box, [&](int64_t voxel) { part.push_back(stored[voxel]); });
    return part;
  }
  std::vector<uint8_t> resize_nearest(std::span<const int16_t> stored, const Box& box,
                                      const Index3& to) const;
  // It reads only the voxels that it needs, which are few of a CT's.
  std::vector<float> resize_trilinear(std::span<const float> stored, const Box& box,
                                      const Index3& to) const;
  // The whole grid in the file's order, with values[label] in the box and 0 elsewhere.
  std::vector<uint16_t> pasted(std::span<const uint8_t> labels, const Box& box,
                               std::span<const int> values) const;

 private:
  int64_t stored_at(const Index3& at) const { return flatten(mirrored(at, size_, flips_), size_); }
  void for_stored(const Box& box, const auto& visit) const {
    const int64_t step = (flips_ & 4U) != 0 ? -1 : 1;
    box.for_rows([&](const Index3& start) {
      const int64_t first = stored_at(start);
      for (int x = 0; x < box.size[2]; ++x) visit(first + x * step);
    });
  }
  Box clamped(const Vector3& first, const Vector3& end) const;

  Index3 size_;
  Vector3 spacing_;
  unsigned flips_ = 0;
};

// Warnings of what the networks would take without complaint, and label badly.
std::vector<std::string> doubts_about(const std::string& subject, const Volume& image);

// To a mean of 0 and a deviation of 1. Training divides the squares by n, and prediction by n - 1.
void standardise(std::span<float> image, int lost_degrees);

}  // namespace ingot::phtrans
