// The most common thin convolutions, reimplemented on Hopper's wgmma. From 32 channels on they are
// compute-bound, and mma.sync cannot reach the full rate of Hopper's tensor cores.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/conv/plan.h"

namespace ingot::cuda::hopper {

// Requires thin::supports(k). Returns a deterministic plan if the shape also has an undilated 3x3x3
// window, 16 or 32 outputs, 8, 16, 32 or 64 padded inputs, and no fused work but the statistics.
std::optional<Plan> plan_for(const kernels::Convolution& k, const cudaDeviceProp& card,
                             cudaStream_t stream);

}  // namespace ingot::cuda::hopper
