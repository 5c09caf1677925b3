// The cuDNN engines that PyTorch 2.16 lists as faulty. The shapes that trigger the faults are not
// published, so a trial on random data cannot be trusted to catch them.
#pragma once

#include "kernels/conv/convolution.h"

namespace ingot::cuda {

// The properties that an engine's faults depend on. Versions are encoded as 91501 for 9.15.1.
struct Platform {
  size_t cudnn_version;
  size_t cublas_version;
  int compute_capability;  // 86 for sm_86
};

// In cuDNN 9.8 to 9.14, engine 23 can miscompute 16-bit 3D forward passes (PyTorch issue 163539).
// cmake/Cuda.cmake and tools/setup.sh require the same minimum version.
constexpr size_t kOldestCudnn = 91500;

inline bool is_banned(int64_t engine, kernels::Convolution::Pass pass, bool is_3d,
                      const Platform& on) {
  using Pass = kernels::Convolution::Pass;
  // Numerical errors (PyTorch pull request 171747).
  if (engine == 23) return pass == Pass::dgrad && is_3d;
  // Results that vary from run to run (PyTorch #189207).
  if (engine == 5) {
    return pass == Pass::forward && on.compute_capability == 86 && on.cudnn_version >= 92301 &&
           on.cudnn_version < 92400;
  }
  // These engines call a cuBLASLt kernel that reads illegal addresses (PyTorch #191701).
  return (engine == 58 || engine == 63) && on.compute_capability == 120 &&
         on.cudnn_version >= 92300 && on.cublas_version < 130601;
}

}  // namespace ingot::cuda
