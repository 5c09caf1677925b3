#pragma once

#include <cuda_runtime_api.h>

#include <vector>

#include "kernels/core/device.h"

namespace ingot::cuda {

// Any kernel but a convolution.
Launch prepare_own_kernel(const kernels::KernelCall& kernel, cudaStream_t stream);

// The compute capabilities that the kernels were compiled for, as 86 for sm_86.
std::vector<int> compiled_architectures();

}  // namespace ingot::cuda
