#include "models/deepigeos/preprocess.h"

#include <ranges>

#include "engine/error.h"
#include "kernels/cpu/cpu_device.h"

namespace ingot::deepigeos {
namespace {

void check_contrast(std::span<const float> image) {
  const auto differ = std::not_equal_to<>();
  if (std::ranges::adjacent_find(image, differ) == image.end())
    refuse("is constant: every voxel is {}. Check that it is the right file", image[0]);
  auto positive = image | std::views::filter([](float value) { return value > 0; });
  if (positive.empty()) {
    refuse(
        "has no voxel above 0, and those are the ones that it is normalised by. Give the scan "
        "with its original intensities");
  }
  if (std::ranges::adjacent_find(positive, differ) == positive.end()) {
    refuse("is constant where it is above 0: every such voxel is {}. Check that it is not a mask",
           positive.front());
  }
}

template <class T>
std::vector<T> part_of(const std::vector<T>& whole, const Index3& size, const Index3& first,
                       const Index3& part) {
  std::vector<T> result;
  result.reserve(volume(part));
  for (int x = first[0]; x < first[0] + part[0]; ++x) {
    for (int y = first[1]; y < first[1] + part[1]; ++y) {
      const auto row = whole.begin() + flatten({x, y, first[2]}, size);
      result.insert(result.end(), row, row + part[2]);
    }
  }
  return result;
}

}  // namespace

void reduce_to_channel(segmentation::Case& scan, int channel) {
  if (scan.image.channels > 1) {
    const std::span<const float> kept = scan.image.channel(channel);
    scan.image.voxels = std::vector(kept.begin(), kept.end());
    scan.image.channels = 1;
  }
  check_contrast(scan.image.voxels);
  for (int16_t& label : scan.labels) label = int16_t(label > 0);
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

int64_t place_of(const Click& click, const segmentation::Case& scan, const NetworkGrid& grid) {
  const Geometry& source = scan.source.geometry;
  const Vector3 index = click.index_in(source);
  // The two grids differ if the source was sheared.
  const Vector3 at =
      was_straightened(scan) ? scan.image.geometry().to_index(source.to_world(index)) : index;
  return (click.foreground ? 0 : volume(grid.size())) + flatten(grid.voxel_at(at), grid.size());
}

Sample cropped(const Sample& sample) {
  Index3 first = sample.size;
  Index3 last{-1, -1, -1};
  for (int64_t i = 0; i < volume(sample.size); ++i) {
    if (sample.image[i] <= 0) continue;
    const Index3 at = unflatten(i, sample.size);
    for (int a = 0; a < 3; ++a) {
      first[a] = std::min(first[a], at[a]);
      last[a] = std::max(last[a], at[a]);
    }
  }
  if (last[0] < 0) return sample;
  const Index3 size{last[0] - first[0] + 1, last[1] - first[1] + 1, last[2] - first[2] + 1};
  return {size, part_of(sample.image, sample.size, first, size),
          part_of(sample.labels, sample.size, first, size)};
}

}  // namespace ingot::deepigeos
