// A plan is one way to compute a convolution: a cuDNN engine, a cuBLASLt algorithm or our kernel.
#pragma once

#include <optional>
#include <vector>

#include "kernels/conv/convolution.h"
#include "kernels/core/device.h"

namespace ingot::cuda {

// A plan depends only on the shape. It gets the tensors' addresses when it is enqueued.
struct Plan {
  size_t workspace_bytes;
  std::function<void(const kernels::Convolution&, std::byte* workspace)> enqueue;
};

// Listing candidates is quick. Building one can be slow, and throws if the library refuses.
struct Candidate {
  std::string name;  // stable across runs for one GPU model and library version
  std::function<Plan()> build;

  // A placeholder for a library that failed to list plans. Building it rethrows the reason.
  static Candidate failed(std::string name, const std::runtime_error& error) {
    return {std::move(name), [error]() -> Plan { throw error; }};
  }
};

// Returns the workspace that a plan may use beyond the limit. In float32, cuDNN's best engines need
// room for channels-first copies of x and y.
inline size_t workspace_allowance(const kernels::Convolution& k) {
  const int64_t floats = k.samples * (volume(k.size) * k.padded_inputs() +
                                      volume(k.output_size()) * k.padded_outputs());
  return k.dtype == DType::f32 ? floats * sizeof(float) : 0;
}

// Formats a cuDNN or cuBLASLt version number: 91501 becomes 9.15.1.
inline std::string version_text(size_t number) {
  return std::to_string(number / 10000) + "." + std::to_string(number / 100 % 100) + "." +
         std::to_string(number % 100);
}

}  // namespace ingot::cuda
