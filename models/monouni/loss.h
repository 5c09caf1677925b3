// The seven terms of MonoUNI's loss.
#pragma once

#include "models/monouni/batch.h"

namespace ingot::monouni {

using Term = kernels::WeighTerms;
using Terms = std::array<double, Term::kCount>;

constexpr std::array<const char*, Term::kCount> kTermNames{
    "seg_loss",    "offset2d_loss", "size2d_loss", "offset3d_loss",
    "size3d_loss", "heading_loss",  "depth_loss"};

struct Loss {
  Value total;
  Value terms;  // unweighted, and followed by a 1. All are 0 if the total is not finite
};

enum class Over : uint8_t { own_samples, all_ranks };

Loss loss_of(Value heat, const RegionHeads& heads, const Batch& batch, Value weights, Over over);
HostTensor weights_tensor(const Terms& weights);
Terms equal_weights();

}  // namespace ingot::monouni
