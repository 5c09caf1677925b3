// MonoUNI's losses over the filled slots. They are kept as sums and counts, so that they can be
// all-reduced before they are divided.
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
    kDepth,    // the centre's depth, and the bin classification
    kSurface,  // summed over points; the others are summed over objects
    kObjects,
    kPoints,
    kCount
  };

  DType dtype;
  HeadOutputs heads;
  const SlotTarget* targets;
  const DepthTarget* depth_targets;
  float* sums;  // ObjectLossGrad reads their gradient here
};

// Each gradient has the layout of its input. `attributes_grad` and `boxes_grad` may be null.
struct ObjectLossGrad : ObjectLoss {
  static constexpr std::string_view name = "object_loss_grad";
  void *depths_grad, *attributes_grad, *boxes_grad;
};

// Computes the seven loss terms and their weighted total. `sums` holds ObjectLoss's sums followed
// by FocalLoss's. A term whose count is zero is 0.
struct WeighTerms {
  static constexpr std::string_view name = "weigh_terms";
  enum Term : uint8_t { kHeat, kOffset2d, kSize2d, kOffset3d, kSize3d, kHeading, kDepth, kCount };
  static constexpr int kSums = int{ObjectLoss::kCount} + FocalLoss::kCount;

  float* result;  // the total, or the gradient of the sums
  float* terms;   // the terms and a 1, or all zeros if the total is not finite; may be null
  const float* sums;
  const float* weights;
  const float* total_grad = nullptr;  // if set, the kernel runs backward
};

}  // namespace ingot::kernels
