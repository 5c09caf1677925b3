// "Thin" convolutions: Ingot's kernels for so few channels that cuDNN's tiles are mostly padding.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/conv/plan.h"

namespace ingot::cuda::thin {

// The kernels take bf16, up to 32 outputs and 64 inputs, and a 3x3x3, 3x3x1 or 1x1x1 window that
// keeps the size. A transposed convolution may have 32 channels in each of up to eight voxels.
bool supports(const kernels::Convolution& k);

// Requires supports(k). Returns nothing if the filter does not fit in shared memory. The plan is
// deterministic, and does all fused work except the statistics.
std::optional<Plan> plan_for(const kernels::Convolution& k, const cudaDeviceProp& card,
                             cudaStream_t stream);

}  // namespace ingot::cuda::thin
