// Ingot's own convolutions, for layers so narrow that cuDNN's tiles are mostly padding.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/conv/plan.h"

namespace ingot::cuda::thin {

// They take bf16, up to 32 outputs and 64 inputs, and a window of 3x3x3, 3x3x1 or 1x1x1 that keeps
// the size. A transposed convolution may have 32 channels in each of up to eight voxels.
bool serves(const kernels::Convolution& k);

// For a shape that they serve. Empty if its filter does not fit in the card's shared memory. The
// plan does all that is fused but the statistics, and repeats to the bit.
std::optional<Plan> plan_for(const kernels::Convolution& k, const cudaDeviceProp& card,
                             cudaStream_t stream);

}  // namespace ingot::cuda::thin
