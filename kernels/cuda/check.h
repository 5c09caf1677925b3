// INGOT_CHECK throws if a CUDA, cuDNN, cuBLASLt or NCCL call fails, naming the call and the status.
#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

#include "kernels/core/device.h"

#define INGOT_CHECK(call)                                                        \
  do {                                                                           \
    if (const auto status_ = (call); int(status_) != 0) {                        \
      ::ingot::cuda::throw_failure(#call, explain(status_), __FILE__, __LINE__); \
    }                                                                            \
  } while (false)

namespace ingot::cuda {

struct Cause {
  std::string text;
  bool lacks_memory = false;
};

// Each library's status type has its own overload of `explain`.
inline Cause explain(cudaError_t status) {
  return {std::string(cudaGetErrorName(status)) + ": " + cudaGetErrorString(status),
          status == cudaErrorMemoryAllocation};
}

[[noreturn]] inline void throw_failure(std::string_view call, const Cause& cause,
                                       std::string_view file, int line) {
  static_cast<void>(cudaGetLastError());  // clears the error, or the next launch would report it
  const std::string message = std::string(call.substr(0, call.find('('))) + " failed with " +
                              cause.text + " (" + std::string(file.substr(file.rfind('/') + 1)) +
                              ":" + std::to_string(line) + ")";
  if (cause.lacks_memory) throw OutOfMemory(message);
  throw std::runtime_error(message);
}

}  // namespace ingot::cuda
