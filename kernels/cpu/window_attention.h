// Swin's window attention as small GEMMs, in place of the portable workers.
#pragma once

#include "kernels/attention/window_attention.h"
#include "kernels/cpu/skeletons.h"

namespace ingot::cpu {

Launch prepare_specialised(const Skeletons& on, const kernels::Attention& k);
Launch prepare_specialised(const Skeletons& on, const kernels::AttentionGrad& k);

}  // namespace ingot::cpu
