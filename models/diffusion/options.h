// A recipe's training settings, checked before any data is read.
#pragma once

#include "engine/optimizer.h"
#include "models/budget.h"
#include "models/diffusion/objectives.h"
#include "models/diffusion/painter.h"
#include "models/epochs.h"

namespace ingot::diffusion {

struct TrainingOptions {
  // A run that starts from a model, or goes on from a checkpoint, takes its network and noise.
  explicit TrainingOptions(const Settings& settings, const ModelFile* origin = nullptr);

  int steps_in_epoch(int cases, int run_batch) const {
    return last_batch.steps_for(cases, run_batch * accumulated);
  }

  Description description;
  uint64_t seed;
  RunLength length;
  int64_t first_epoch;
  int batch;        // over all ranks
  int accumulated;  // batches in a step
  float dropout;
  std::optional<RoundTrip> finetuning;
  bool shuffles;
  LastBatch last_batch;
  bool warps;
  double hold_out;
  int validate_every;  // epochs
  SamplingOptions sampling;
  DataBudget data_budget;
};

OptimizerOptions update_options(const Settings& settings, int64_t steps);

}  // namespace ingot::diffusion
