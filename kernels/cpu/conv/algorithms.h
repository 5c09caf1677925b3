// The CPU's two algorithms for convolution. Both do all of the fused work but the statistics.
#pragma once

#include "kernels/conv/convolution.h"
#include "kernels/cpu/skeletons.h"

namespace ingot::cpu {

// Chooses by the shape alone, and never by timing, so that runs repeat to the bit.
Launch prepare_convolution(const Skeletons& on, const kernels::Convolution& k);

// A *correlation* is the forward pass or dgrad.
void winograd_correlation(Skeletons& on, const kernels::Convolution& k);
void winograd_wgrad(Skeletons& on, const kernels::Convolution& k);
void im2col_correlation(Skeletons& on, const kernels::Convolution& k);
void im2col_wgrad(Skeletons& on, const kernels::Convolution& k);

}  // namespace ingot::cpu
