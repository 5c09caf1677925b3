#include "models/segmentation/device_image.h"

#include "engine/error.h"
#include "kernels/cpu/cpu_device.h"

namespace ingot::segmentation {

using kernels::Slices;
using kernels::ValueSummary;

DeviceImage::DeviceImage(Device& device, std::span<const float> values, const Index3& size)
    : device_(device), size_(size), values_(copy_of(std::as_bytes(values))) {}

// The axes that shrink go first, so no step is larger than the source or the result. The coarse
// axis goes last, even if it shrinks.
size_t DeviceImage::peak_bytes(const Resizing& resizing) {
  Index3 fine = resizing.to;
  if (resizing.coarse_axis) fine[*resizing.coarse_axis] = resizing.from[*resizing.coarse_axis];
  return 2 * sizeof(float) * std::max({volume(resizing.from), volume(fine), volume(resizing.to)});
}

void DeviceImage::set_mask(std::span<const int16_t> labels) {
  labels_ = copy_of(std::as_bytes(labels));
}

ValueSummary DeviceImage::summarise(double centre) const {
  ValueSummary summary{};
  device_.download(&summary, summarise_slices({}, centre).get(), sizeof summary);
  return summary;
}

void DeviceImage::rescale(const kernels::Rescaling& rescaling) {
  run(kernels::RescaleSlices{Slices::across(size_, {}), rescaling, values(), labels(), nullptr});
}

void DeviceImage::resize(const Resizing& resizing) {
  labels_.reset();
  if (size_ == resizing.to) return;
  const std::optional<int> coarse = resizing.coarse_axis;
  const auto ranges = summarise_slices(coarse, 0);
  Index3 axes{0, 1, 2};
  std::ranges::stable_sort(axes, {}, [&](int a) { return double(resizing.to[a]) / size_[a]; });
  for (const int axis : axes) {
    if (axis != coarse) resize_axis(axis, resizing.to[axis], /*nearest=*/false);
  }
  run(kernels::RescaleSlices{Slices::across(size_, coarse),
                             {},
                             values(),
                             nullptr,
                             reinterpret_cast<const ValueSummary*>(ranges.get())});
  if (coarse) resize_axis(*coarse, resizing.to[*coarse], /*nearest=*/true);
}

void DeviceImage::download(std::span<float> to) const {
  require(std::ssize(to) == volume(size_), "the image has another size");
  device_.download(to.data(), values(), to.size_bytes());
}

std::shared_ptr<std::byte> DeviceImage::copy_of(std::span<const std::byte> bytes) const {
  auto copy = device_.allocate(bytes.size());
  device_.upload(copy.get(), bytes.data(), bytes.size());
  return copy;
}

std::shared_ptr<std::byte> DeviceImage::summarise_slices(std::optional<int> axis,
                                                         double centre) const {
  const Slices slices = Slices::across(size_, axis);
  auto summaries = device_.allocate(slices.count * sizeof(ValueSummary));
  run(kernels::SummariseSlices{slices, centre, reinterpret_cast<ValueSummary*>(summaries.get()),
                               values(), labels()});
  return summaries;
}

void DeviceImage::resize_axis(int axis, int count, bool nearest) {
  if (size_[axis] == count) return;
  const Slices from = Slices::across(size_, axis);
  size_[axis] = count;
  auto result = device_.allocate(volume(size_) * sizeof(float));
  run(kernels::ResizeAxis{from, count, nearest, reinterpret_cast<float*>(result.get()), values()});
  values_ = std::move(result);
}

// Waits for the kernel, since its workspace and its source are freed next.
void DeviceImage::run(const kernels::KernelCall& kernel) const {
  const Launch launch = device_.prepare(kernel, {});
  const auto workspace = device_.allocate(launch.workspace_bytes);
  launch.enqueue(workspace.get());
  device_.synchronize();
}

std::vector<float> resize_cubic(std::span<const float> image, const Resizing& resizing) {
  const auto device = cpu::open_device({.threads = 1});
  DeviceImage own(*device, image, resizing.from);
  own.resize(resizing);
  std::vector<float> result(volume(resizing.to));
  own.download(result);
  return result;
}

}  // namespace ingot::segmentation
