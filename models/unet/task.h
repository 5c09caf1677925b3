#pragma once

#include "layers/augmentation.h"
#include "models/family.h"

namespace ingot::unet {

// The settings that do not depend on the data. They are read first, so that a bad one is refused
// before minutes of preprocessing.
struct TrainingOptions {
  uint64_t seed;
  int64_t steps;
  int64_t steps_per_epoch;
  int validation_batches;
  double foreground_share;
  Augmentation augmentation;  // without its mirror axes
  OptimizerOptions optimizer;

  explicit TrainingOptions(const Settings& settings);
};

std::unique_ptr<Task> make_task(const Settings& settings, const TaskRequest& request,
                                Runtime& runtime);

}  // namespace ingot::unet
