// MonoUNI's losses on the filled slots. They are left as sums and counts, which ranks can add.
#pragma once

#include "kernels/detection/focal_loss.h"
#include "kernels/detection/targets.h"

namespace ingot::kernels {

struct ObjectLoss {
  static constexpr std::string_view name = "object_loss";
  enum Sum : uint8_t {
    kOffset2d,
    kSize2d,
    kOffset3d,
    kSize3d,
    kHeading,
    kDepth,    // of the centre, and the choice of bins
    kSurface,  // this one is over points, and the others over objects
    kObjects,
    kPoints,
    kCount
  };

  DType dtype;
  HeadOutputs heads;
  const SlotTarget* targets;
  const DepthTarget* depth_targets;
  float* sums;  // or their gradient
};

// Each gradient lies as its input does, and is left out if it has no address.
struct ObjectLossGrad : ObjectLoss {
  static constexpr std::string_view name = "object_loss_grad";
  void *depths_grad, *attributes_grad, *boxes_grad;
};

// From ObjectLoss's sums, followed by FocalLoss's, to the seven terms and their weighted sum. A
// term over nothing is 0.
struct WeighTerms {
  static constexpr std::string_view name = "weigh_terms";
  enum Term : uint8_t { kHeat, kOffset2d, kSize2d, kOffset3d, kSize3d, kHeading, kDepth, kCount };
  static constexpr int kSums = int{ObjectLoss::kCount} + FocalLoss::kCount;

  float* result;  // the total, or the gradient of the sums
  float* terms;   // may be null. They are followed by a 1, or are all 0 if the total is not finite
  const float* sums;
  const float* weights;
  const float* total_grad = nullptr;  // given for the gradient
};

}  // namespace ingot::kernels
