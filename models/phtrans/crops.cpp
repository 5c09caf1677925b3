#include "models/phtrans/crops.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "engine/error.h"
#include "io/console.h"

namespace ingot::phtrans {
namespace {

Box clamped(const Vector3& first, const Vector3& end, const Index3& size) {
  Box box;
  for (int a = 0; a < 3; ++a) {
    box.first[a] = int(std::clamp<double>(first[a], 0, size[a] - 1));
    box.size[a] = int(std::clamp<double>(end[a], box.first[a] + 1, size[a])) - box.first[a];
  }
  return box;
}

}  // namespace

Box box_around_labels(std::span<const int16_t> labels, const Geometry& grid, double margin_mm) {
  const Box box = segmentation::positive_box(labels, grid.size);
  if (box.empty()) return {{}, grid.size};
  Vector3 first;
  Vector3 end;
  for (int a = 0; a < 3; ++a) {
    const double margin = std::floor(margin_mm / grid.spacing[a]);
    first[a] = box.first[a] - margin;
    end[a] = box.end(a) + margin;
  }
  return clamped(first, end, grid.size);
}

Box box_around_mask(std::span<const uint8_t> mask, const Index3& mask_size, const Geometry& grid,
                    double margin_mm) {
  const Box box = segmentation::positive_box(mask, mask_size);
  if (box.empty()) return box;
  Vector3 first;
  Vector3 end;
  for (int a = 0; a < 3; ++a) {
    const auto scaled = [&](int at) {
      return std::floor(double(at) * grid.size[a] / mask_size[a]);
    };
    first[a] = scaled(box.first[a]) - margin_mm / grid.spacing[a];
    end[a] = scaled(box.end(a)) + margin_mm / grid.spacing[a];
  }
  return clamped(first, end, grid.size);
}

void warn_if_in_metres(const std::string& subject, const Vector3& spacing) {
  if (std::ranges::max(spacing) < 0.02)
    warn(subject + ": has voxels under 0.02 mm. Check that its spacing is not in metres");
}

void check_anisotropy(const std::string& subject, const Vector3& spacing) {
  constexpr double kMaxRatio = 50;
  if (std::ranges::max(spacing) <= kMaxRatio * std::ranges::min(spacing)) return;
  refuse("{}: its spacing of {:.4g} mm differs by over {} times between axes. Check its header",
         subject, fmt::join(spacing, "x"), kMaxRatio);
}

std::vector<uint8_t> resize_nearest(std::span<const int16_t> labels, const Index3& size,
                                    const Box& box, const Index3& to) {
  std::vector<uint8_t> resized(volume(to));
  for (int64_t i = 0; i < volume(to); ++i) {
    Index3 at = unflatten(i, to);
    for (int a = 0; a < 3; ++a)
      at[a] = box.first[a] + int((2 * int64_t{at[a]} + 1) * box.size[a] / (2 * int64_t{to[a]}));
    resized[i] = uint8_t(labels[flatten(at, size)]);
  }
  return resized;
}

std::vector<float> resize_trilinear(std::span<const float> image, const Index3& size,
                                    const Box& box, const Index3& to) {
  struct Between {
    int64_t below, above;  // from the volume's first voxel
    float fraction;
  };
  std::array<std::vector<Between>, 3> places;
  for (int a = 0; a < 3; ++a) {
    const auto offset = [&](int within) {
      Index3 at{};
      at[a] = box.first[a] + std::min(within, box.size[a] - 1);
      return flatten(at, size);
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
  std::vector<float> resized;
  resized.reserve(volume(to));
  for (const Between& z : places[0]) {
    for (const Between& y : places[1]) {
      for (const Between& x : places[2]) {
        const auto in_row = [&](int64_t row) {
          return blend(x, row, [&](int64_t voxel) { return image[voxel]; });
        };
        resized.push_back(blend(z, 0, [&](int64_t slice) { return blend(y, slice, in_row); }));
      }
    }
  }
  return resized;
}

std::vector<uint16_t> pasted(std::span<const uint8_t> labels, const Index3& size, const Box& box,
                             std::span<const int> values) {
  std::vector<uint16_t> mask(volume(size));
  auto label = labels.begin();
  box.for_rows([&](const Index3& start) {
    for (uint16_t& voxel : std::span(mask).subspan(flatten(start, size), box.size[2]))
      voxel = uint16_t(values[*label++]);
  });
  return mask;
}

void standardise(std::span<float> image, int ddof) {
  const auto count = double(image.size());
  const double mean = std::accumulate(image.begin(), image.end(), 0.0) / count;
  double squares = 0;
  for (const float value : image) squares += (value - mean) * (value - mean);
  const double scale = 1 / (std::sqrt(squares / std::max(count - ddof, 1.0)) + 1e-5);
  for (float& value : image) value = float((value - mean) * scale);
}

}  // namespace ingot::phtrans
