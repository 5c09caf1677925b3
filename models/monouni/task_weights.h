// Hierarchical task learning (Lu et al., 2021): a 3D term gains weight as the terms that it builds
// on stop falling.
#pragma once

#include "models/monouni/loss.h"

namespace ingot::monouni {

constexpr int kLastEpochIn2d = 5;

// `history` has each term's mean before training, and then in each epoch so far. The weights are
// for the next one, of a run of `epochs`.
Terms hierarchical_weights(std::span<const Terms> history, int64_t epochs);

}  // namespace ingot::monouni
