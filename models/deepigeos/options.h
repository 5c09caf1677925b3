// The settings of the pnet and rnet recipes, checked.
#pragma once

#include "engine/optimizer.h"
#include "io/config/settings.h"
#include "kernels/augment/whole_volume.h"
#include "kernels/segmentation/clicks.h"
#include "models/budget.h"
#include "models/deepigeos/network.h"
#include "models/epochs.h"

namespace ingot::deepigeos {

bool is_rnet(const Settings& settings);
// Only an R-Net has these settings.
kernels::ClickParams click_params(const Settings& settings);

struct TrainingOptions {
  explicit TrainingOptions(const Settings& settings);

  uint64_t seed;
  RunLength length;
  int batch_per_device;
  DataBudget data_budget;
  std::optional<double> spacing;
  Architecture architecture;
  kernels::AffineParams augmentation;
  kernels::ClickParams clicks;
  bool score_training_steps;
  bool save_validation_masks;
};

}  // namespace ingot::deepigeos
