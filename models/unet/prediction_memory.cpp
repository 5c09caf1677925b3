#include "models/unet/prediction_memory.h"

#include "io/text.h"
#include "kernels/cpu/cpu_device.h"

namespace ingot::unet {
namespace {

// The default budget for a case. It grows if strips of half a patch would not fit.
constexpr size_t kDefaultBytes = size_t{7} << 30;
constexpr size_t kProgramBytes = size_t{256} << 20;  // the libraries, and buffers of a fixed size
// A GPU hands out whole pages, and loads each kernel when it first runs.
constexpr size_t kGpuHeadroom = size_t{128} << 20;

}  // namespace

PredictionMemory::PredictionMemory(const Description& description, int64_t voxels,
                                   const Index3& size, size_t network_bytes)
    : rows_(size[1]),
      patch_rows_(description.plan.patch[1]),
      min_rows_(std::min(std::max(patch_rows_ / 4, 2), rows_)),
      windows_(size, description.plan.patch,
               int(description.channel_names.size()) + int(description.plan.cascade),
               description.scheme.targets.outputs()) {
  const size_t voxel_bytes =
      (description.channel_names.size() + size_t(description.plan.cascade)) * sizeof(float);
  in_use_ = kProgramBytes + network_bytes + voxels * voxel_bytes;
  // The next scan is read, and the previous mask is written, during this prediction.
  const size_t held = in_use_ + voxels * (voxel_bytes + 3) + volume(size) * voxel_bytes;
  while_resampling_ = held + std::max(voxels, volume(size)) * 3 * sizeof(float);
  beside_windows_ = held + voxels * sizeof(uint16_t);
}

size_t PredictionMemory::with_rows(int rows) const {
  const size_t windows = windows_.fixed_bytes + std::min(rows, rows_) * windows_.row_bytes;
  return std::max(while_resampling_, beside_windows_ + windows);
}

int PredictionMemory::rows_within(const HostBudget& budget, const Device& device) const {
  const bool on_gpu = !device.gpu_identity().empty();
  const size_t needed = on_gpu ? std::max(while_resampling_, beside_windows_) : min_bytes();
  const size_t free = cpu::available_memory() + in_use_;
  if (needed > free) {
    refuse(
        InputError::Cause::memory,
        "predicting it needs {} of host memory, and {} is free. Crop it, or use a larger machine",
        format_bytes(double(needed)), format_bytes(double(free)));
  }
  const size_t granted =
      budget.grant("predicting it", needed, std::max(kDefaultBytes, with_rows(patch_rows_ / 2)));
  if (on_gpu) return rows_on_gpu(device);
  const size_t spare = std::min(granted, free) - beside_windows_ - windows_.fixed_bytes;
  return int(std::min<size_t>(spare / windows_.row_bytes, rows_));
}

int PredictionMemory::rows_on_gpu(const Device& device) const {
  const size_t free = device.free_bytes();
  const size_t fixed = windows_.fixed_bytes + kGpuHeadroom;
  if (const size_t needed = fixed + min_rows_ * windows_.row_bytes; needed > free) {
    refuse(InputError::Cause::memory,
           "predicting it needs {} more of the GPU's memory, and {} is free. Lower "
           "prediction.batch_size, crop it, or use a larger GPU",
           format_bytes(double(needed)), format_bytes(double(free)));
  }
  return int(std::min<size_t>((free - fixed) / windows_.row_bytes, rows_));
}

}  // namespace ingot::unet
