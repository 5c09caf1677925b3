// What batch norm adds to the kernels of norm.h, which it runs with the whole batch as one sample.
// Each rank finds the moments of its own rows, and then merges those of all ranks.
#pragma once

#include "kernels/norm/norm.h"

namespace ingot::kernels {

// The rows of a tensor [ranks, kCount, channels].
struct Moment {
  enum Row : uint8_t { kMean, kVariance, kValues, kCount };
};

// The rows of a tensor [1, kCount, channels]. The first two are as an instance norm's.
struct BatchStatistic {
  enum Row : uint8_t { kMean, kInverseStddev, kShareOfOneValue, kCount };
};

struct BatchMoments : NormStatistics {
  static constexpr std::string_view name = "batch_moments";
};

// Also moves the running statistics, unless the batch's are not finite. With no ranks or no values
// it gives the running ones, which depend on no value of the batch.
struct BatchStatistics {
  static constexpr std::string_view name = "batch_statistics";
  int ranks;
  int real_channels;
  float epsilon;
  float momentum;
  float* statistics;
  float* running_mean;
  float* running_variance;
  const float* moments;
  const float* bias;  // may be null; it was left out of x, and belongs in the running mean
};

// BatchMoments and then BatchStatistics, for a rank whose batch is all that counts.
struct LocalBatchStatistics : NormStatistics {
  static constexpr std::string_view name = "local_batch_statistics";
  BatchStatistics then;
};

// y = activation(norm(x) + residual).
struct NormApplyAndAdd : NormApply {
  static constexpr std::string_view name = "norm_apply_and_add";
  Rows residual;
};

// NormInputGrad, added to another gradient of x, such as the one that came by a skip.
struct NormInputGradAndAdd : NormInputGrad {
  static constexpr std::string_view name = "norm_input_grad_and_add";
  Rows other;
};

// NormGradSums where a residual was added, so that only y tells the activation's sign. It also
// stores the gradient before the activation, which is the residual's and all that dx then needs.
struct GatedGradSums : NormGradSums {
  static constexpr std::string_view name = "gated_grad_sums";
  Rows y;
  Rows gated;
};

}  // namespace ingot::kernels
