#include "models/deepigeos/preprocess.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "engine/error.h"
#include "io/console.h"
#include "io/volume/volume.h"
#include "kernels/cpu/cpu_device.h"

namespace ingot::deepigeos {
namespace {

// Headers store spacings in float32. This tolerance keeps their rounding from adding a slice, or
// from causing a needless interpolation.
constexpr double kRoundingVoxels = 1e-3;

template <class T, class Taps>
std::vector<T> gather(const std::array<std::vector<Taps>, 3>& taps, const auto& value) {
  std::vector<T> result;
  result.reserve(taps[0].size() * taps[1].size() * taps[2].size());
  for (const Taps& x : taps[0]) {
    for (const Taps& y : taps[1]) {
      for (const Taps& z : taps[2])
        result.push_back(x.inside && y.inside && z.inside ? value(x, y, z) : T{0});
    }
  }
  return result;
}

void check_contrast(std::span<const float> image) {
  if (segmentation::is_constant(image))
    refuse("is constant: every voxel is {}. Check that it is the right file", image[0]);
  auto positive = image | std::views::filter([](float value) { return value > 0; });
  if (positive.empty()) {
    refuse(
        "has no voxel above 0, and those are the ones that it is normalised by. Give the scan "
        "with its original intensities");
  }
  if (segmentation::is_constant(positive)) {
    refuse("is constant where it is above 0: every such voxel is {}. Check that it is not a mask",
           positive.front());
  }
}

}  // namespace

NetworkGrid::NetworkGrid(const Geometry& source, double spacing) : source_size_(source.size) {
  const Index3 order = source.nearest_axes();
  Vector3 lengths{};
  for (int a = 0; a < 3; ++a) {
    const int from = order[a];
    const double length = source.size[from] * source.spacing[from] / spacing;
    const bool same = std::abs(length - source.size[from]) < kRoundingVoxels;
    const double towards = a == 2 ? 1 : -1;  // the world is LPS
    axes_[a] = {from, source.axes[from][a] * towards < 0,
                same ? 1 : spacing / source.spacing[from]};
    lengths[a] = std::max(std::ceil(length - kRoundingVoxels), 1.0);
  }
  if (lengths[0] * lengths[1] * lengths[2] > double(kMaxVoxels)) {
    refuse(
        "is too large: {:.0f} voxels at {} mm, and the limit is {} in all. Check the spacing in "
        "its header, or train with a larger plan.spacing",
        fmt::join(lengths, "x"), spacing, kMaxVoxels);
  }
  box_.size = whole_size_ = {int(lengths[0]), int(lengths[1]), int(lengths[2])};
}

NetworkGrid NetworkGrid::cropped(const segmentation::Box& box) const {
  NetworkGrid part = *this;
  part.box_ = box;
  return part;
}

std::array<std::vector<NetworkGrid::Taps>, 3> NetworkGrid::taps(bool interpolate) const {
  const std::array<int64_t, 3> strides{int64_t{source_size_[1]} * source_size_[2], source_size_[2],
                                       1};
  std::array<std::vector<Taps>, 3> result;
  for (int a = 0; a < 3; ++a) {
    const Axis& axis = axes_[a];
    const int last = source_size_[axis.source_axis] - 1;
    const auto offset = [&](double index) {
      const int inside = int(std::clamp<double>(index, 0, last));
      return (axis.reversed ? last - inside : inside) * strides[axis.source_axis];
    };
    for (int j = box_.first[a]; j < box_.end(a); ++j) {
      const double at = (j + 0.5) * axis.step - 0.5;
      const double below = std::floor(interpolate ? at : at + 0.5);
      result[a].push_back({at < last + 0.5, {offset(below), offset(below + 1)}, float(at - below)});
    }
  }
  return result;
}

std::vector<float> NetworkGrid::trilinear(std::span<const float> image) const {
  const auto blend = [](const Taps& along, const auto& read) {
    const float lower = read(along.offsets[0]);
    if (along.upper_weight == 0) return lower;
    return lower + along.upper_weight * (read(along.offsets[1]) - lower);
  };
  return gather<float>(taps(true), [&](const Taps& x, const Taps& y, const Taps& z) {
    return blend(x, [&](int64_t i) {
      return blend(
          y, [&](int64_t j) { return blend(z, [&](int64_t k) { return image[i + j + k]; }); });
    });
  });
}

std::vector<int16_t> NetworkGrid::nearest(std::span<const int16_t> labels) const {
  return gather<int16_t>(taps(false), [&](const Taps& x, const Taps& y, const Taps& z) {
    return labels[x.offsets[0] + y.offsets[0] + z.offsets[0]];
  });
}

int NetworkGrid::place_along(int axis, double source_index) const {
  const auto [from, reversed, step] = axes_[axis];
  const double from_edge = reversed ? source_size_[from] - 0.5 - source_index : source_index + 0.5;
  // A last voxel whose centre lies past the source's edge shows nothing of it.
  const double last =
      std::clamp(std::ceil(source_size_[from] / step - 1.5), 0.0, whole_size_[axis] - 1.0);
  return int(std::clamp(from_edge / step, 0.0, last)) - box_.first[axis];
}

std::optional<Index3> NetworkGrid::voxel_at(const Vector3& source_index) const {
  Index3 voxel{};
  for (int a = 0; a < 3; ++a) voxel[a] = place_along(a, source_index[axes_[a].source_axis]);
  return contains(size(), voxel) ? std::optional(voxel) : std::nullopt;
}

Vector3 NetworkGrid::source_index(const Index3& voxel) const {
  Vector3 index{};
  for (int a = 0; a < 3; ++a) {
    const auto [from, reversed, step] = axes_[a];
    const double from_edge = (box_.first[a] + voxel[a] + 0.5) * step;
    index[from] = reversed ? source_size_[from] - 0.5 - from_edge : from_edge - 0.5;
  }
  return index;
}

std::array<std::vector<NetworkGrid::Taps>, 3> NetworkGrid::taps_back() const {
  const std::array<int64_t, 3> strides{int64_t{size()[1]} * size()[2], size()[2], 1};
  std::array<std::vector<Taps>, 3> back;
  for (int a = 0; a < 3; ++a) {
    const int from = axes_[a].source_axis;
    for (int i = 0; i < source_size_[from]; ++i) {
      const int place = place_along(a, i);
      back[from].push_back({place >= 0 && place < size()[a], {place * strides[a]}, 0});
    }
  }
  return back;
}

std::vector<int32_t> NetworkGrid::source_offsets() const {
  std::vector<int32_t> offsets;
  for (const std::vector<Taps>& along : taps_back()) {
    for (const Taps& taps : along) offsets.push_back(taps.inside ? int32_t(taps.offsets[0]) : -1);
  }
  return offsets;
}

std::vector<uint16_t> NetworkGrid::on_source(std::span<const int16_t> mask) const {
  return gather<uint16_t>(taps_back(), [&](const Taps& z, const Taps& y, const Taps& x) {
    return uint16_t(mask[z.offsets[0] + y.offsets[0] + x.offsets[0]]);
  });
}

// A scan that is much finer along every axis, such as a micro-CT, passes if enough voxels remain.
void check_unit(const Geometry& source, double spacing) {
  constexpr double kMinVoxels = 8;
  bool merely_fine = segmentation::kMaxSpacingRatio * std::ranges::min(source.spacing) >
                     std::ranges::max(source.spacing);
  for (int a = 0; a < 3; ++a) {
    merely_fine = merely_fine && source.spacing[a] < spacing &&
                  source.size[a] * source.spacing[a] >= kMinVoxels * spacing;
  }
  if (!merely_fine) segmentation::check_spacing(source.spacing, {spacing, spacing, spacing});
}

void reduce_to_channel(segmentation::Case& scan, int channel) {
  if (scan.image.channels > 1) {
    const std::span<const float> kept = scan.image.channel(channel);
    scan.image.voxels = std::vector(kept.begin(), kept.end());
    scan.image.channels = 1;
    if (!scan.digests.empty()) scan.digests = {scan.digests[channel]};
  }
  check_contrast(scan.image.voxels);
  binarise_labels(scan);
}

Sample resampled(const segmentation::Case& reduced, const NetworkGrid& grid) {
  // Several threads may each hold a volume and a copy of it.
  const double bytes = double(volume(grid.size())) * (sizeof(float) + sizeof(int16_t));
  if (2 * bytes * segmentation::case_threads() > double(cpu::available_memory())) {
    refuse(
        InputError::Cause::memory,
        "at {} voxels, it is too large to resample in the host's memory. Crop it, or train with a "
        "larger plan.spacing",
        fmt::join(grid.size(), "x"));
  }
  return {grid.size(), grid.trilinear(reduced.image.voxels),
          reduced.labels.empty() ? reduced.labels : grid.nearest(reduced.labels)};
}

std::optional<int64_t> click_index(const Click& click, const segmentation::Case& scan,
                                   const NetworkGrid& grid) {
  const Geometry& source = scan.source.geometry;
  const Vector3 index = click.index_in(source);
  // The two grids differ if the source was sheared.
  const Vector3 at =
      was_straightened(scan) ? scan.image.geometry().to_index(source.to_world(index)) : index;
  if (const std::optional<Index3> voxel = grid.voxel_at(at))
    return (click.foreground ? 0 : volume(grid.size())) + flatten(*voxel, grid.size());
  if (click.foreground) warn(click.place + ": lies where the scan is empty, and so has no effect");
  return std::nullopt;
}

CroppedSample cropped(const Sample& whole, const NetworkGrid& grid) {
  const segmentation::Box box = segmentation::positive_box<float>(whole.image, whole.size);
  if (box.empty()) return {grid, whole};
  return {grid.cropped(box),
          {box.size, crop<float>(whole.image, whole.size, box),
           whole.labels.empty() ? whole.labels : crop<int16_t>(whole.labels, whole.size, box)}};
}

}  // namespace ingot::deepigeos
