// The settings of the pnet and rnet recipes, checked.
#pragma once

#include "engine/optimizer.h"
#include "io/settings.h"
#include "kernels/clicks.h"
#include "kernels/whole_volume.h"
#include "models/deepigeos/network.h"

namespace ingot::deepigeos {

bool is_rnet(const Settings& settings);
// Only an R-Net has these settings.
kernels::ClickRule click_rule(const Settings& settings);

struct TrainingOptions {
  explicit TrainingOptions(const Settings& settings);

  // For a run whose epochs have this many steps.
  int64_t total_steps(int steps_per_epoch) const;

  uint64_t seed;
  int64_t epochs;
  std::optional<int64_t> steps;
  int batch_per_device;
  std::optional<double> spacing;
  Architecture architecture;
  kernels::AffineRule augmentation;
  kernels::ClickRule clicks;
  bool score_training_steps;
  bool save_validation_masks;
};

}  // namespace ingot::deepigeos
