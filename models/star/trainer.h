// The step: forward, loss, backward, the update and the average of the weights, as one program.
#pragma once

#include "models/star/batches.h"

namespace ingot::star {

class Trainer {
 public:
  // `batch_size` is over all ranks.
  Trainer(const Description& description, const LossOptions& loss, int batch_size,
          const OptimizerOptions& update, Runtime& runtime);

  // The average starts as a copy of these weights.
  void start_from(const NamedTensors& weights);
  void start_from_seed(uint64_t seed);

  const Shard shard;
  const Batch batch;
  ParameterStore store;
  Optimizer optimizer;
  const Program step;

 private:
  Graph step_graph(const Description& description, const LossOptions& options,
                   const Runtime& runtime);
};

}  // namespace ingot::star
