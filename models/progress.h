// How far a stored model's training had come, for a run that goes on from it.
#pragma once

#include "engine/optimizer.h"
#include "models/model.h"

namespace ingot {

// Adds the optimizer's state, and the length of an epoch.
ModelFile with_progress(ModelFile checkpoint, const Optimizer& optimizer, int64_t steps_per_epoch);

// Empty unless it is a checkpoint.
NamedTensors optimizer_state(const ModelFile& model);

// In the steps of a run whose epochs have this many. It is 0 if the file does not tell.
int64_t steps_done_by(const ModelFile& model, int64_t steps_per_epoch);

}  // namespace ingot
