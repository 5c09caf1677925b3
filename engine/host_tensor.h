// A dense, row-major array in host memory.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <span>
#include <vector>

#include "engine/error.h"
#include "kernels/core/dtype.h"

namespace ingot {

using Shape = std::vector<int64_t>;

inline int64_t element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) return DType::f32;
  if constexpr (std::is_same_v<T, int16_t>) return DType::i16;
  if constexpr (std::is_same_v<T, int32_t>) return DType::i32;
  if constexpr (std::is_same_v<T, int64_t>) return DType::i64;
  return DType::u8;  // any other type is kept as its bytes
}

class HostTensor {
 public:
  HostTensor() = default;
  // Filled with zeros.
  HostTensor(DType dtype, Shape shape)
      : dtype_(dtype), shape_(std::move(shape)), bytes_(element_count(shape_) * size_of(dtype)) {}

  // Copies `values` into a tensor, which is one-dimensional unless a shape is given.
  template <class T>
  static HostTensor of(const std::vector<T>& values, const Shape& shape = {}) {
    const auto bytes = std::as_bytes(std::span(values));
    const Shape flat{int64_t(bytes.size() / size_of(dtype_of<T>()))};
    HostTensor tensor(dtype_of<T>(), shape.empty() ? flat : shape);
    require(bytes.size() == tensor.bytes_.size(), "{} values do not fill the shape", values.size());
    std::ranges::copy(bytes, tensor.bytes_.begin());
    return tensor;
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  std::span<std::byte> bytes() { return bytes_; }
  std::span<const std::byte> bytes() const { return bytes_; }

  template <class T>
  std::span<T> values() {
    require(dtype_of<T>() == dtype_, "the tensor holds {}", name_of(dtype_));
    return {reinterpret_cast<T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }
  template <class T>
  std::span<const T> values() const {
    require(dtype_of<T>() == dtype_, "the tensor holds {}", name_of(dtype_));
    return {reinterpret_cast<const T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }

  bool is_finite() const {
    return dtype_ != DType::f32 ||
           std::ranges::all_of(values<float>(), [](float value) { return std::isfinite(value); });
  }

  bool operator==(const HostTensor&) const = default;

 private:
  DType dtype_ = DType::f32;
  Shape shape_{0};
  std::vector<std::byte> bytes_;
};

using NamedTensors = std::map<std::string, HostTensor>;

inline NamedTensors with_prefix(NamedTensors tensors, const std::string& prefix) {
  NamedTensors renamed;
  for (auto& [name, tensor] : tensors) renamed[prefix + name] = std::move(tensor);
  return renamed;
}

// Returns the tensors whose names start with `prefix`, with the prefix removed.
inline NamedTensors under_prefix(const NamedTensors& tensors, const std::string& prefix) {
  NamedTensors found;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(prefix)) found[name.substr(prefix.size())] = tensor;
  }
  return found;
}

}  // namespace ingot
