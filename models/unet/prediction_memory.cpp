#include "models/unet/prediction_memory.h"

#include "io/text.h"
#include "kernels/cpu/cpu_device.h"
#include "models/segmentation/sliding_window.h"

namespace ingot::unet {
namespace {

// By default a case takes this much, or if it needs more, what gives it strips of half a patch.
constexpr size_t kUsualBytes = size_t{7} << 30;
constexpr size_t kProgramBytes = size_t{256} << 20;  // the libraries, and buffers of a fixed size

}  // namespace

PredictionMemory::PredictionMemory(const Description& description, int64_t voxels,
                                   const Index3& size, size_t network_bytes)
    : rows_(size[1]), patch_rows_(description.plan.patch[1]) {
  const Index3& patch = description.plan.patch;
  const size_t voxel_bytes = description.channel_names.size() * sizeof(float);
  in_use_ = kProgramBytes + network_bytes + voxels * voxel_bytes;
  // The next scan is read, and the last mask is written, meanwhile.
  const size_t held = in_use_ + voxels * (voxel_bytes + 3) + volume(size) * voxel_bytes;
  while_resampling_ = held + std::max(voxels, volume(size)) * 3 * sizeof(float);
  beside_strip_ = held + voxels * sizeof(uint16_t) + 2 * volume(patch) * voxel_bytes;
  row_bytes_ =
      segmentation::BlendedStrip::bytes_per_row(size, patch, description.scheme.targets.outputs());
}

size_t PredictionMemory::with_rows(int rows) const {
  return std::max(while_resampling_, beside_strip_ + std::min(rows, rows_) * row_bytes_);
}

int PredictionMemory::rows_within(const HostBudget& budget) const {
  const size_t free = cpu::available_memory() + in_use_;
  if (least() > free) {
    refuse(
        "predicting it needs {} of host memory, and {} is free. Crop it, or use a larger machine",
        format_bytes(double(least())), format_bytes(double(free)));
  }
  const size_t granted =
      budget.grant("predicting it", least(), std::max(kUsualBytes, with_rows(patch_rows_ / 2)));
  return int(std::min<size_t>((std::min(granted, free) - beside_strip_) / row_bytes_, rows_));
}

}  // namespace ingot::unet
