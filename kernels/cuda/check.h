// Turns a failed CUDA, cuDNN or cuBLASLt call into an exception that quotes it.
#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

#define INGOT_CHECK(call)                                                        \
  do {                                                                           \
    if (const auto status_ = (call); int(status_) != 0) {                        \
      ::ingot::cuda::throw_failure(#call, explain(status_), __FILE__, __LINE__); \
    }                                                                            \
  } while (false)

namespace ingot::cuda {

// Each library's header overloads this for its own status type.
inline std::string explain(cudaError_t status) { return cudaGetErrorString(status); }

[[noreturn]] inline void throw_failure(const char* call, const std::string& cause, const char* file,
                                       int line) {
  throw std::runtime_error(std::string(call) + " failed: " + cause + " (" + file + ":" +
                           std::to_string(line) + ")");
}

}  // namespace ingot::cuda
