// CenterNet's focal loss, from logits. Probabilities are clamped to [kMinScore, 1 - kMinScore], and
// a clamped one has no gradient.
#pragma once

#include "kernels/detection/heads.h"

namespace ingot::kernels {

constexpr float kMinScore = 1e-4F;

struct FocalLoss {
  static constexpr std::string_view name = "focal_loss";
  enum Sum : uint8_t { kLoss, kPeaks, kCount };

  DType dtype;
  int64_t packs;
  int channels;
  void* result;  // a pack of float sums, or the logits' gradient
  const void* logits;
  const float* targets;
  const float* sums_grad = nullptr;  // if set, the kernel runs backward
};

}  // namespace ingot::kernels
