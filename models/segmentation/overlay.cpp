// Draws a mask over a slice of its scan, for reports. See scoring.h.
#include <algorithm>
#include <cmath>

#include "models/segmentation/scoring.h"

namespace ingot::segmentation {
namespace {

constexpr int kLongerSide = 256;

// A slice, and the voxel under each pixel of its picture.
struct View {
  int width, height;
  std::vector<int64_t> voxels;
  int normal;         // the world axis that the slice lies across
  std::string sides;  // see Figure
};

View view_of(const Geometry& geometry, int across, int slice) {
  // The head is up if the slice shows that direction, and otherwise the front is.
  const Index3 nearest = geometry.nearest_axes();
  const auto world_of = [&](int axis) {
    return int(std::ranges::find(nearest, axis) - nearest.begin());
  };
  const int normal = world_of(across);
  const int right = nearest[normal == 0 ? 1 : 0];
  const int down = nearest[normal == 2 ? 1 : 2];
  const auto millimetres = [&](int axis) { return geometry.size[axis] * geometry.spacing[axis]; };
  const auto pixels = [&](int axis) {
    return std::max(1, int(std::lround(kLongerSide * millimetres(axis) /
                                       std::max(millimetres(down), millimetres(right)))));
  };
  const auto index = [&](int axis, int pixel, int count) {
    const int world = world_of(axis);
    const bool reversed = (geometry.axes[axis][world] < 0) != (world == 2);
    const int at = int((pixel + 0.5) * geometry.size[axis] / count);
    return reversed ? geometry.size[axis] - 1 - at : at;
  };

  constexpr std::array kSides{"APSI", "RLSI", "RLAP"};
  View view{pixels(right), pixels(down), {}, normal, kSides.at(normal)};
  Index3 at{};
  at[across] = slice;
  for (int y = 0; y < view.height; ++y) {
    for (int x = 0; x < view.width; ++x) {
      at[down] = index(down, y, view.height);
      at[right] = index(right, x, view.width);
      view.voxels.push_back(flatten(at, geometry.size));
    }
  }
  return view;
}

View fullest_view(const Geometry& geometry, std::span<const int16_t> a,
                  std::span<const int16_t> b) {
  std::array<std::vector<int64_t>, 3> counts;
  for (int axis = 0; axis < 3; ++axis) counts[axis].resize(geometry.size[axis]);
  for (int64_t i = 0; i < std::ssize(a); ++i) {
    if (a[i] == 0 && b[i] == 0) continue;
    const Index3 at = unflatten(i, geometry.size);
    for (int axis = 0; axis < 3; ++axis) ++counts[axis][at[axis]];
  }
  // Counting voxels, not area, favours the plane that the scan resolves best.
  int across = 0;
  int slice = geometry.size[0] / 2;
  for (int axis = 0; axis < 3; ++axis) {
    const auto fullest = std::ranges::max_element(counts[axis]);
    if (*fullest <= counts[across][slice]) continue;
    across = axis;
    slice = int(fullest - counts[axis].begin());
  }
  return view_of(geometry, across, slice);
}

// Tints the inside of each class, and draws its outline in full colour.
Picture paint(const View& view, std::span<const float> image, std::span<const int16_t> mask) {
  std::vector<float> sorted;
  sorted.reserve(view.voxels.size());
  for (const int64_t voxel : view.voxels) sorted.push_back(image[voxel]);
  std::ranges::sort(sorted);
  const float black = sorted[sorted.size() / 100];
  const float range = std::max(sorted[sorted.size() - 1 - sorted.size() / 100] - black, 1e-20F);

  Picture picture{view.width, view.height};
  const auto class_at = [&](int x, int y) {
    return mask[view.voxels[std::clamp(y, 0, view.height - 1) * view.width +
                            std::clamp(x, 0, view.width - 1)]];
  };
  for (int y = 0; y < view.height; ++y) {
    for (int x = 0; x < view.width; ++x) {
      const float grey =
          255 * std::clamp((image[view.voxels[y * view.width + x]] - black) / range, 0.F, 1.F);
      const int here = class_at(x, y);
      const bool outline = class_at(x - 2, y) != here || class_at(x + 2, y) != here ||
                           class_at(x, y - 2) != here || class_at(x, y + 2) != here;
      const float tint = here == 0 ? 0 : (outline ? 1 : 0.3F);
      Colour pixel = class_colour(std::max(here - 1, 0));
      for (uint8_t& part : pixel) part = uint8_t(tint * float(part) + (1 - tint) * grey);
      picture.pixels.push_back(pixel);
    }
  }
  return picture;
}

// Names the plane, and numbers the slice as the scan's own file does.
std::string slice_text(const View& view, const Case& scan) {
  constexpr std::array kPlanes{"sagittal", "coronal", "axial"};
  const Geometry& shown = scan.image.geometry();
  const Geometry& source = scan.source.geometry;
  const Index3 middle =
      unflatten(view.voxels[size_t(view.height / 2) * view.width + view.width / 2], shown.size);
  const int axis = source.nearest_axes()[view.normal];
  const auto slice = int(std::lround(IndexMap(shown, source)(middle)[axis]));
  return fmt::format("{} slice {} of 0 to {}", kPlanes.at(view.normal),
                     std::clamp(slice, 0, source.size[axis] - 1), source.size[axis] - 1);
}

}  // namespace

Figure overlay(const std::string& caption, const Case& scan, std::span<const int16_t> reference,
               std::span<const int16_t> prediction) {
  const View view = fullest_view(scan.image.geometry(), reference, prediction);
  Figure figure{caption,
                {{"Label", paint(view, scan.image.channel(0), reference)},
                 {"Prediction", paint(view, scan.image.channel(0), prediction)}}};
  if (scan.source.is_picture) return figure;  // which has no anatomical planes or sides
  figure.detail = slice_text(view, scan);
  figure.sides = view.sides;
  return figure;
}

}  // namespace ingot::segmentation
