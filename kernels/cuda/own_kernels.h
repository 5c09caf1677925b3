#pragma once

#include <cuda_runtime_api.h>

#include "kernels/device.h"

namespace ingot::cuda {

// Any kernel but a convolution.
Launch prepare_own_kernel(const kernels::Kernel& kernel, cudaStream_t stream);

}  // namespace ingot::cuda
