// The commonest thin convolutions again, on the wgmma that only Hopper has. mma.sync leaves part of
// its tensor cores' rate unused, and from 32 channels on that rate is the limit.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/conv/plan.h"

namespace ingot::cuda::hopper {

// For a shape that the thin kernels serve. It must also have a plain 3x3x3 window, 16 or 32
// outputs, 8, 16, 32 or 64 inputs once padded, and nothing fused but the statistics. They repeat to
// the bit.
std::optional<Plan> plan_for(const kernels::Convolution& k, const cudaDeviceProp& card,
                             cudaStream_t stream);

}  // namespace ingot::cuda::hopper
