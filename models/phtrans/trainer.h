// The network, its loss and its optimizer as one program, for training and benchmarks alike.
#pragma once

#include "engine/optimizer.h"
#include "engine/program.h"
#include "models/phtrans/description.h"

namespace ingot::phtrans {

struct Trainer {
  Trainer(const Description& description, int batch, uint64_t seed, const OptimizerOptions& options,
          Runtime& runtime);

  size_t persistent_bytes() const {
    return store.bytes() + optimizer.bytes() + image.type().bytes() + labels.type().bytes();
  }

  Shard shard;
  ParameterStore store;
  Optimizer optimizer;
  Variable image, labels;  // the batch that `step` reads
  Variable overlaps;       // each step adds its overlap_counts
  std::unique_ptr<Program> step;
};

}  // namespace ingot::phtrans
