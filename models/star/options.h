// A recipe's training settings, checked before any data is read.
#pragma once

#include "engine/optimizer.h"
#include "kernels/landmarks/face_crops.h"
#include "models/budget.h"
#include "models/epochs.h"
#include "models/star/loss.h"

namespace ingot::star {

struct TrainingOptions {
  explicit TrainingOptions(const Settings& settings);

  uint64_t seed;
  RunLength length;
  int batch;
  int validate_every;  // epochs
  double hold_out;     // the share of the photographs, where the data has no split of its own
  std::optional<int> largest_face;
  DataBudget data_budget;
  Architecture architecture;
  LossOptions loss;
  kernels::FaceAugmentation augmentation;
};

OptimizerOptions update_options(const Settings& settings, int64_t steps, int batch);
int prediction_batch(const Settings& settings);

}  // namespace ingot::star
