// The extra kernels of batch norm, which otherwise runs those of norm.h with the whole batch as one
// sample. Each rank computes the moments of its own rows, and then merges the moments of all ranks.
#pragma once

#include "kernels/norm/norm.h"

namespace ingot::kernels {

// The rows of a moments tensor [ranks, kCount, channels]. `kValues` is the number of values.
struct Moment {
  enum Row : uint8_t { kMean, kVariance, kValues, kCount };
};

// The rows of a statistics tensor [1, kCount, channels]. The first two match NormStatistics, and
// the third is 1 / the number of values.
struct BatchStatistic {
  enum Row : uint8_t { kMean, kInverseStddev, kInverseCount, kCount };
};

struct BatchMoments : NormStatistics {
  static constexpr std::string_view name = "batch_moments";
};

// Merges the ranks' moments, and updates the running statistics unless the batch's are not finite.
// With no ranks or no values, it returns the running statistics instead, as in evaluation.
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
  const float* bias;  // optional bias that was left out of x; the running mean includes it
};

// BatchMoments fused with BatchStatistics, for when no other rank's moments are needed.
struct LocalBatchStatistics : NormStatistics {
  static constexpr std::string_view name = "local_batch_statistics";
  BatchStatistics then;
};

// y = activation(norm(x) + residual).
struct NormApplyAndAdd : NormApply {
  static constexpr std::string_view name = "norm_apply_and_add";
  Rows residual;
};

// NormInputGrad plus another gradient of x, such as one from a skip connection.
struct NormInputGradAndAdd : NormInputGrad {
  static constexpr std::string_view name = "norm_input_grad_and_add";
  Rows other;
};

// NormGradSums for NormApplyAndAdd, where the activation's mask must be read from y. It also stores
// the masked gradient in `gated`, which is both the residual's gradient and the dy of
// NormInputGrad.
struct GatedGradSums : NormGradSums {
  static constexpr std::string_view name = "gated_grad_sums";
  Rows y;
  Rows gated;
};

}  // namespace ingot::kernels
