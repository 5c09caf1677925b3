#include "models/phtrans/oriented_grid.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

namespace ingot::phtrans {

OrientedGrid::OrientedGrid(const Geometry& stored, bool orients)
    : size_(stored.size), spacing_(stored.spacing) {
  for (int a = 0; a < 3 && orients; ++a) {
    const double in_ras = stored.axes[a][2 - a] * (a == 0 ? 1 : -1);
    if (in_ras < 0) flips_ |= 1U << a;
  }
}

Box OrientedGrid::clamped(const Vector3& first, const Vector3& end) const {
  Box box;
  for (int a = 0; a < 3; ++a) {
    box.first[a] = int(std::clamp<double>(first[a], 0, size_[a] - 1));
    box.size[a] = int(std::clamp<double>(end[a], box.first[a] + 1, size_[a])) - box.first[a];
  }
  return box;
}

Box OrientedGrid::around_labels(std::span<const int16_t> stored, double margin_mm) const {
  const Box box = segmentation::foreground_box(stored, size_);
  if (box.empty()) return whole();
  Vector3 first;
  Vector3 end;
  for (int a = 0; a < 3; ++a) {
    const double margin = std::floor(margin_mm / spacing_[a]);
    const int start = (flips_ >> a & 1U) != 0 ? size_[a] - box.end(a) : box.first[a];
    first[a] = start - margin;
    end[a] = start + box.size[a] + margin;
  }
  return clamped(first, end);
}

Box OrientedGrid::around_mask(std::span<const uint8_t> mask, const Index3& mask_size,
                              double margin_mm) const {
  const Box box = segmentation::foreground_box(mask, mask_size);
  if (box.empty()) return box;
  Vector3 first;
  Vector3 end;
  for (int a = 0; a < 3; ++a) {
    const auto scaled = [&](int at) { return std::floor(double(at) * size_[a] / mask_size[a]); };
    first[a] = scaled(box.first[a]) - margin_mm / spacing_[a];
    end[a] = scaled(box.end(a)) + margin_mm / spacing_[a];
  }
  return clamped(first, end);
}

std::vector<uint8_t> OrientedGrid::resize_nearest(std::span<const int16_t> stored, const Box& box,
                                                  const Index3& to) const {
  std::vector<uint8_t> labels(volume(to));
  for (int64_t i = 0; i < volume(to); ++i) {
    Index3 at = unflatten(i, to);
    for (int a = 0; a < 3; ++a)
      at[a] = box.first[a] + int((2 * int64_t{at[a]} + 1) * box.size[a] / (2 * int64_t{to[a]}));
    labels[i] = uint8_t(stored[stored_at(at)]);
  }
  return labels;
}

std::vector<float> OrientedGrid::resize_trilinear(std::span<const float> stored, const Box& box,
                                                  const Index3& to) const {
  struct Between {
    int64_t below, above;  // from the grid's first voxel, in the file's order
    float fraction;
  };
  std::array<std::vector<Between>, 3> places;
  for (int a = 0; a < 3; ++a) {
    const auto offset = [&](int within) {
      Index3 at{};
      at[a] = box.first[a] + std::min(within, box.size[a] - 1);
      return stored_at(at) - stored_at({});
    };
    for (int j = 0; j < to[a]; ++j) {
      const double at = std::max((j + 0.5) * box.size[a] / to[a] - 0.5, 0.0);
      places[a].push_back({offset(int(at)), offset(int(at) + 1), float(at - std::floor(at))});
    }
  }

  const auto blend = [](const Between& place, int64_t from, const auto& read) {
    return read(from + place.below) * (1 - place.fraction) +
           read(from + place.above) * place.fraction;
  };
  std::vector<float> image;
  image.reserve(volume(to));
  const int64_t origin = stored_at({});
  for (const Between& z : places[0]) {
    for (const Between& y : places[1]) {
      for (const Between& x : places[2]) {
        const auto in_row = [&](int64_t row) {
          return blend(x, row, [&](int64_t voxel) { return stored[voxel]; });
        };
        image.push_back(blend(z, origin, [&](int64_t slice) { return blend(y, slice, in_row); }));
      }
    }
  }
  return image;
}

std::vector<uint16_t> OrientedGrid::pasted(std::span<const uint8_t> labels, const Box& box,
                                           std::span<const int> values) const {
  std::vector<uint16_t> mask(volume(size_));
  auto label = labels.begin();
  for_stored(box, [&](int64_t voxel) { mask[voxel] = uint16_t(values[*label++]); });
  return mask;
}

std::vector<std::string> doubts_about(const std::string& subject, const Volume& image) {
  const Geometry& stored = image.geometry();
  std::vector<std::string> doubts;
  if (main_direction(stored.axes[0]) != 2 || main_direction(stored.axes[2]) != 0) {
    doubts.push_back(fmt::format(
        "{}: stored as {}, whose axes are not in the order of RAS. PHTrans only flips axes, so "
        "reorient it unless all scans are like this one",
        subject, stored.orientation()));
  }
  if (std::ranges::max(stored.spacing) < 0.02)
    doubts.push_back(fmt::format(
        "{}: has voxels under 0.02 mm. Check that its spacing is not in metres", subject));
  if (std::ranges::adjacent_find(image.voxels, std::not_equal_to<>()) == image.voxels.end())
    doubts.push_back(fmt::format("{}: is constant", subject));
  return doubts;
}

void standardise(std::span<float> image, int lost_degrees) {
  const auto count = double(image.size());
  const double mean = std::accumulate(image.begin(), image.end(), 0.0) / count;
  double squares = 0;
  for (const float value : image) squares += (value - mean) * (value - mean);
  const double scale = 1 / (std::sqrt(squares / std::max(count - lost_degrees, 1.0)) + 1e-5);
  for (float& value : image) value = float((value - mean) * scale);
}

}  // namespace ingot::phtrans
