// cuDNN's graph API is used directly: its C++ front end would add a minute to every build.
#pragma once

#include <cudnn.h>

#include <span>
#include <vector>

#include "kernels/cuda/runtime.h"

namespace ingot::cuda {

inline Cause explain(cudnnStatus_t status) {
  char detail[512] = {};
  cudnnGetLastErrorString(detail, sizeof detail);
  return {std::string(cudnnGetErrorString(status)) + (*detail ? ": " : "") + detail,
          status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
              status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED};
}

// A shared handle to a backend descriptor. It keeps alive every descriptor that is set on it.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type) : state_(std::make_shared<State>()) {
    INGOT_CHECK(cudnnBackendCreateDescriptor(type, &state_->raw));
  }

  cudnnBackendDescriptor_t raw() const { return state_->raw; }

  // Sets an attribute to one value, or to a contiguous range of values.
  template <class T>
  Descriptor& set(Name name, Type type, const T& value) {
    if constexpr (std::ranges::contiguous_range<T>) {
      INGOT_CHECK(cudnnBackendSetAttribute(raw(), name, type, std::ssize(value),
                                           static_cast<const void*>(value.data())));
      return *this;
    } else {
      return set(name, type, std::array<T, 1>{value});
    }
  }
  Descriptor& set(Name name, const Descriptor& other) {
    keep(other);
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, other.raw());
  }
  void keep(const Descriptor& other) { state_->parts.push_back(other.state_); }

  Descriptor& finalize() {
    INGOT_CHECK(cudnnBackendFinalize(raw()));
    return *this;
  }

  // Reads an attribute into `values`, and returns the part that was filled.
  template <class T>
  std::span<T> get(Name name, Type type, std::span<T> values) const {
    int64_t count = 0;
    INGOT_CHECK(cudnnBackendGetAttribute(raw(), name, type, int64_t(values.size()), &count,
                                         static_cast<void*>(values.data())));
    return values.first(std::min(size_t(count), values.size()));
  }
  int64_t get_integer(Name name) const {
    int64_t value = 0;
    get(name, CUDNN_TYPE_INT64, std::span(&value, 1));
    return value;
  }

 private:
  struct State {
    cudnnBackendDescriptor_t raw = nullptr;
    std::vector<std::shared_ptr<State>> parts;

    ~State() {
      if (raw) static_cast<void>(cudnnBackendDestroyDescriptor(raw));
    }
  };

  std::shared_ptr<State> state_;
};

}  // namespace ingot::cuda
