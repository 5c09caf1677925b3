// Every stack is scored against the same targets, and each counts half as much as the next.
#pragma once

#include "engine/ops/landmarks/adaptive_wing.h"
#include "models/star/network.h"

namespace ingot::star {

struct LossOptions {
  kernels::LandmarkParams landmarks = {};
  float map_weight = 10;

  static LossOptions from(const Settings& settings);
};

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

}  // namespace ingot::star
