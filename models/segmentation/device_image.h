// One channel of a scan, while a device normalises and resizes it.
#pragma once

#include "kernels/core/device.h"
#include "kernels/segmentation/preprocessing.h"
#include "models/segmentation/resample.h"

namespace ingot::segmentation {

class DeviceImage {
 public:
  DeviceImage(Device& device, std::span<const float> values, const Index3& size);

  // Returns the most device memory that an image takes while it is resized.
  static size_t peak_bytes(const Resizing& resizing);

  // Makes `summarise` and `rescale` skip the voxels whose label is kOutsideLabel.
  void set_mask(std::span<const int16_t> labels);
  kernels::ValueSummary summarise(double centre = 0) const;
  void rescale(const kernels::Rescaling& rescaling);

  // Interpolates with a cubic B-spline, and clips to the input's range. With a coarse axis, each
  // slice is clipped to its own range. This drops the mask.
  void resize(const Resizing& resizing);

  void download(std::span<float> to) const;

 private:
  float* values() const { return reinterpret_cast<float*>(values_.get()); }
  const int16_t* labels() const { return reinterpret_cast<const int16_t*>(labels_.get()); }
  std::shared_ptr<std::byte> copy_of(std::span<const std::byte> bytes) const;
  std::shared_ptr<std::byte> summarise_slices(std::optional<int> axis, double centre) const;
  void resize_axis(int axis, int count, bool nearest);
  void run(const kernels::KernelCall& kernel) const;

  Device& device_;
  Index3 size_;
  std::shared_ptr<std::byte> values_, labels_;
};

// Resizes on the CPU, with the calling thread.
std::vector<float> resize_cubic(std::span<const float> image, const Resizing& resizing);

}  // namespace ingot::segmentation
