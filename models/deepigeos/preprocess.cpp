#include "models/deepigeos/preprocess.h"

#include <ranges>

#include "engine/error.h"
#include "io/console.h"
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

std::optional<int64_t> place_of(const Click& click, const segmentation::Case& scan,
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
  segmentation::Box box;
  segmentation::Box{{}, whole.size}.for_rows([&](Index3 at) {
    const auto row = std::span(whole.image).subspan(flatten(at, whole.size), whole.size[2]);
    const auto is_positive = [](float value) { return value > 0; };
    at[2] = int(std::ranges::find_if(row, is_positive) - row.begin());
    const int end = int(row.rend() - std::find_if(row.rbegin(), row.rend(), is_positive));
    box.include({at, {1, 1, std::max(end - at[2], 0)}});
  });
  if (box.empty()) return {grid, whole};
  return {grid.cropped(box),
          {box.size, cut<float>(whole.image, whole.size, box),
           whole.labels.empty() ? whole.labels : cut<int16_t>(whole.labels, whole.size, box)}};
}

}  // namespace ingot::deepigeos
