#pragma once

#include <cuda_runtime_api.h>

#include <vector>

#include "kernels/core/device.h"

namespace ingot::cuda {

// Prepares a copy, a memset or a kernel from the kernel table. Convolutions use conv/planner.h.
Launch prepare_own_kernel(const kernels::KernelCall& kernel, cudaStream_t stream);

// Returns the compute capabilities that the kernels were compiled for, such as 86 for sm_86.
std::vector<int> compiled_architectures();

}  // namespace ingot::cuda
