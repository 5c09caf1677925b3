// How a run goes through its data, and what in that data it cannot learn from.
#pragma once

#include "models/model.h"
#include "models/monouni/dataset.h"
#include "models/monouni/options.h"

namespace ingot::monouni {

struct RunPlan {
  RunPlan(const Dataset& dataset, const TrainingOptions& options, int ranks,
          const ModelFile* checkpoint = nullptr);

  int batch;
  int64_t steps;
  int64_t steps_per_epoch;  // a pass over the frames, unless the run's length is given in steps
};

// With values for network.slots and depth.focal, where those are auto. The slots hold the fullest
// frame, and the depth bins every target. A pretrained model's bins stay if they do.
Settings fitted_to(const Dataset& dataset, Settings settings, const ModelFile* checkpoint,
                   const std::optional<ModelFile>& pretrained);

// The training objects that fill a slot without augmentation, by class. Warns of those that are
// lost.
Json count_targets(const Dataset& dataset, const TrainingOptions& options);

}  // namespace ingot::monouni
