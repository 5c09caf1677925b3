// The network, its loss and its optimizer as one program, for training and benchmarks alike.
#pragma once

#include "engine/optimizer.h"
#include "engine/program.h"
#include "layers/segmentation_loss.h"
#include "models/unet/plan.h"

namespace ingot::unet {

struct Trainer {
  Trainer(const Plan& plan, int channels, const Targets& targets, const OptimizerOptions& options,
          Runtime& runtime);

  size_t persistent_bytes() const {
    return store.bytes() + optimizer.bytes() + image.type().bytes() + labels.type().bytes();
  }

  Shard shard;  // of the plan's batch
  ParameterStore store;
  Optimizer optimizer;
  Variable image, labels;  // the batch that `step` reads
  std::unique_ptr<Program> step;
};

}  // namespace ingot::unet
