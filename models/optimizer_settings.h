#pragma once

#include "engine/optimizer.h"
#include "io/settings.h"

namespace ingot {

uint64_t seed_of(const Settings& settings);

// From a recipe's `optimizer` and `schedule` sections, for a run of `steps`.
OptimizerOptions optimizer_options(const Settings& settings, int64_t steps);

}  // namespace ingot
