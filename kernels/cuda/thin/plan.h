// Ingot's own convolutions, for layers so narrow that cuDNN's tiles are mostly padding.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/plan.h"

namespace ingot::cuda::thin {

// They take bf16, up to 32 outputs and 64 inputs, and a window of 3x3x3, 3x3x1 or 1x1x1 that keeps
// the size. They do all that is fused but the statistics, and repeat to the bit.
std::optional<Plan> plan_for(const kernels::Convolution& k, const cudaDeviceProp& card,
                             cudaStream_t stream);

}  // namespace ingot::cuda::thin
