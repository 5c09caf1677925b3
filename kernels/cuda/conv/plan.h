// The ways to compute one convolution, whichever library they come from.
#pragma once

#include <optional>
#include <vector>

#include "kernels/conv/convolution.h"
#include "kernels/core/device.h"

namespace ingot::cuda {

// Serves every convolution of one shape, whatever its addresses.
struct Plan {
  size_t workspace_bytes;
  std::function<void(const kernels::Convolution&, std::byte* workspace)> enqueue;
};

// Listing candidates is quick. Building one can be slow, and throws if the library refuses.
struct Candidate {
  std::string name;  // the same from run to run, on one card with one version of the library
  std::function<Plan()> build;

  // Stands for the plans that a library failed to list, so that its reason is not lost.
  static Candidate failed(std::string name, const std::runtime_error& error) {
    return {std::move(name), [error]() -> Plan { throw error; }};
  }
};

// Without tensor cores, cuDNN's good engines work on channels-first copies of x and y. Such a plan
// may take this much workspace beyond the limit.
inline size_t workspace_allowance(const kernels::Convolution& k) {
  const int64_t floats = k.samples * (volume(k.size) * k.padded_inputs() +
                                      volume(k.output_size()) * k.padded_outputs());
  return k.dtype == DType::f32 ? floats * sizeof(float) : 0;
}

// NVIDIA's libraries give 9.15.1 as 91501.
inline std::string version_text(size_t number) {
  return std::to_string(number / 10000) + "." + std::to_string(number / 100 % 100) + "." +
         std::to_string(number % 100);
}

}  // namespace ingot::cuda
