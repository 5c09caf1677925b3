// The shape and storage of a tensor on a device.
#pragma once

#include "engine/host_tensor.h"
#include "kernels/core/skeletons.h"

namespace ingot {

enum class Layout : uint8_t {
  dense,     // labels, tables and float planes
  channels,  // last axis padded to kChannelPack: activations, per-channel vectors, scalars
  filter,    // [outputs, d, h, w, inputs], with outputs and inputs padded
};

struct TensorType {
  DType dtype = DType::f32;
  Shape shape = {0};  // without padding
  Layout layout = Layout::dense;

  static TensorType activation(DType dtype, int samples, const Index3& size, int channels) {
    return {dtype, {samples, size[0], size[1], size[2], channels}, Layout::channels};
  }
  static TensorType filter(DType dtype, int outputs, const Index3& kernel, int inputs) {
    return {dtype, {outputs, kernel[0], kernel[1], kernel[2], inputs}, Layout::filter};
  }
  static TensorType vector(int channels) { return {DType::f32, {channels}, Layout::channels}; }
  static TensorType scalar() { return vector(1); }

  bool is_activation() const { return layout == Layout::channels && shape.size() == 5; }
  int samples() const { return int(shape.front()); }
  int channels() const { return int(shape.back()); }
  // Returns the spatial size of an activation, a filter, or labels [samples, d, h, w].
  Index3 size() const { return {int(shape.at(1)), int(shape.at(2)), int(shape.at(3))}; }

  // Returns the stored length of the last axis, including its padding.
  int pitch() const {
    return layout == Layout::dense ? channels() : round_up(channels(), kernels::kChannelPack);
  }
  int64_t stored_elements() const {
    Shape stored = shape;
    if (layout != Layout::dense) stored.back() = pitch();
    if (layout == Layout::filter) stored.front() = round_up(samples(), kernels::kChannelPack);
    return element_count(stored);
  }
  size_t bytes() const { return stored_elements() * size_of(dtype); }
  kernels::Extent extent() const {
    const int groups = is_activation() ? samples() : 1;
    return {groups, stored_elements() / pitch() / groups, pitch()};
  }

  TensorType with_channels(int count) const {
    TensorType changed = *this;
    changed.shape.back() = count;
    return changed;
  }
  TensorType with_dtype(DType other) const { return {other, shape, layout}; }

  std::string text() const { return fmt::format("{}[{}]", name_of(dtype), fmt::join(shape, ",")); }
  bool operator==(const TensorType&) const = default;
};

}  // namespace ingot
