// The pieces of STAR's step: its batch, the loader that fills it, and its loss. Every stack is
// scored against the same targets, and each counts half as much as the next.
#pragma once

#include "engine/ops/landmarks/adaptive_wing.h"
#include "models/data/loader.h"
#include "models/star/config.h"
#include "models/star/dataset.h"
#include "models/star/network.h"

namespace ingot::star {

// The maps are float, and absent where the network has none.
struct LossTargets {
  Value landmarks, points, edges;
};

// Unweighted, and only this rank's part of the mean over the batch.
struct StackLoss {
  Value landmarks, points, edges;
};

class Loss {
 public:
  Loss(const LossOptions& options, const LossTargets& targets, int batch, DType dtype);

  StackLoss add(const StackOutputs& stack);
  // The whole batch's.
  Value total() const;

 private:
  LossOptions options_;
  LossTargets targets_;
  int batch_;
  std::vector<Value> terms_;
  std::vector<float> weights_;
};

// One rank's samples. The maps are empty where the network has none.
struct Batch {
  Batch(const Description& description, int samples, DType dtype,
        const std::function<Variable(const TensorType&)>& allocate);

  Variable image, landmarks, point_maps, edge_maps;
};

// Returns a loader that fills the batch with augmented crops and their targets. `step` is the
// optimizer's counter.
std::unique_ptr<DataLoader> make_loader(const FaceCrops& crops, const TrainingConfig& config,
                                        const Shard& shard, const Variable& step,
                                        const Batch& batch, Runtime& runtime);

}  // namespace ingot::star
