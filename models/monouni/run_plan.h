// How a run goes through its data, and what in that data it cannot learn from.
#pragma once

#include "models/monouni/dataset.h"
#include "models/monouni/options.h"

namespace ingot::monouni {

struct RunPlan {
  // A resumed run keeps its `batch`, so that a pass keeps its steps on any number of devices.
  RunPlan(const Dataset& dataset, const TrainingOptions& options, int ranks,
          std::optional<int> resumed_batch = {});

  int batch;
  int64_t steps;
  int64_t steps_per_epoch;  // a pass over the frames, unless the run's length is given in steps
};

// The training objects that fill a slot without augmentation, by class. Warns of those that are
// lost.
Json count_targets(const Dataset& dataset, const TrainingOptions& options);

}  // namespace ingot::monouni
