#pragma once

#include "engine/optimizer.h"
#include "io/config/settings.h"

namespace ingot {

// Of the run, however long `steps` makes that. A recipe that has schedule.warmup_epochs may leave
// it to that.
double warmup_share(const Settings& settings);
uint64_t seed_of(const Settings& settings);

// From a recipe's `optimizer` and `schedule` sections, for a run of `steps`.
OptimizerOptions optimizer_options(const Settings& settings, int64_t steps);

}  // namespace ingot
