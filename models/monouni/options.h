// A recipe's training settings, checked before any data is read.
#pragma once

#include "engine/optimizer.h"
#include "kernels/detection/targets.h"
#include "models/budget.h"
#include "models/epochs.h"
#include "models/monouni/network.h"

namespace ingot::monouni {

struct Augmentation {
  float mirror, crop, expand;  // chances
  float smallest_crop, largest_expansion;
  float keep_empty;  // the chance that a sample with no objects is not drawn again
};

struct TrainingOptions {
  explicit TrainingOptions(const Settings& settings);

  int batch_for(int ranks) const { return batch.value_or(batch_per_device * ranks); }
  kernels::TargetParams target_params(int samples) const;
  Norms training_norms(const ProcessGroup& group) const;

  Description description;
  uint64_t seed;
  RunLength length;
  int batch_per_device;
  std::optional<int> batch;  // over all ranks, in place of that
  LastBatch last_batch;
  int validate_every;  // epochs
  bool synchronises_norms;
  std::array<bool, 3> frozen;  // by part
  bool takes_only_backbone;    // of the pretrained model
  bool weighs_equally;
  uint32_t trained_kinds = 0;
  bool from_3d_centre;
  Augmentation augmentation;
  DataBudget data_budget;
};

OptimizerOptions update_options(const Settings& settings, int64_t steps);

}  // namespace ingot::monouni
