// The settings of training that do not depend on the data. They are read first, so that a bad one
// is refused before minutes of preprocessing.
#pragma once

#include "engine/optimizer.h"
#include "kernels/augment/warp.h"
#include "models/budget.h"
#include "models/epochs.h"

namespace ingot::phtrans {

struct TrainingOptions {
  explicit TrainingOptions(const Settings& settings);

  uint64_t seed;
  RunLength length;
  int samples_per_epoch;
  int batch_per_device;
  int64_t validate_every;
  DataBudget data_budget;
  kernels::WarpParams warp;
  std::vector<std::pair<kernels::Use, float>> intensities;  // in order, with their probabilities
};

constexpr int kLargestShare = 64;  // of a batch, on one device

OptimizerOptions update_options(const Settings& settings, int64_t steps);

}  // namespace ingot::phtrans
