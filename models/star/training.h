// The pieces of STAR's training step: its batch, the loader that fills it, and its loss.
#pragma once

#include "engine/ops/landmarks/adaptive_wing.h"
#include "models/data/loader.h"
#include "models/star/dataset.h"

namespace ingot::star {

// The maps are float32, and are absent if the network has no such output.
struct LossTargets {
  Value landmarks, points, edges;
};

// One stack's unweighted terms. Each is only this rank's contribution to the batch mean.
struct StackLoss {
  Value landmarks, points, edges;
};

// Every stack is scored against the same targets, and each counts half as much as the next.
class Loss {
 public:
  Loss(const LossOptions& options, const LossTargets& targets, int batch, DType dtype);

  StackLoss add(const StackOutputs& stack);
  // Returns the weighted sum of all terms, all-reduced over the ranks.
  Value total() const;

 private:
  LossOptions options_;
  LossTargets targets_;
  int batch_;
  std::vector<Value> terms_;
  std::vector<float> weights_;
};

// One rank's inputs and targets. A map is empty if the network has no such output.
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
