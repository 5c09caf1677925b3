// Turns a failed CUDA, cuDNN or cuBLASLt call into an exception that names it, with the library's
// own status and text.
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

// Each library's header overloads this for its own status type.
inline Cause explain(cudaError_t status) {
  return {std::string(cudaGetErrorName(status)) + ": " + cudaGetErrorString(status),
          status == cudaErrorMemoryAllocation};
}

[[noreturn]] inline void throw_failure(std::string_view call, const Cause& cause,
                                       std::string_view file, int line) {
  static_cast<void>(cudaGetLastError());  // or the next launch would report it again
  const std::string message = std::string(call.substr(0, call.find('('))) + " failed with " +
                              cause.text + " (" + std::string(file.substr(file.rfind('/') + 1)) +
                              ":" + std::to_string(line) + ")";
  if (cause.lacks_memory) throw OutOfMemory(message);
  throw std::runtime_error(message);
}

}  // namespace ingot::cuda
