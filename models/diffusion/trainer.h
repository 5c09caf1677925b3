// The step of either stage: forward, loss, backward and the update.
#pragma once

#include "models/diffusion/options.h"

namespace ingot::diffusion {

// One rank's samples. Noise is drawn within the step.
struct Batch {
  Batch(int samples, int size, Device& device);

  size_t bytes() const { return clean.type().bytes() + hints.type().bytes(); }

  Variable clean, hints, keys, noising;
};

class Trainer {
 public:
  // `batch_size` is over all ranks.
  Trainer(const TrainingOptions& options, int batch_size, const OptimizerOptions& update,
          Runtime& runtime);

  // Learns from the batch, which is this one among those of its step.
  void learn(int part) const;

  const Shard shard;
  const Batch batch;
  ParameterStore store;
  Optimizer optimizer;
  const Program step;  // with the update, unless batches are accumulated

 private:
  Graph step_graph(const TrainingOptions& options, DType dtype);

  int parts_;
  std::optional<Program> update_;
};

}  // namespace ingot::diffusion
