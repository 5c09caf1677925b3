// Instance norm fused with a leaky ReLU (a slope of 1 leaves it out) or a GELU. Each direction is a
// reduction and then a map. The backward pass recomputes the activation's input from the norm's.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/elementwise/dropout.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/elementwise/gelu.h"

namespace ingot::kernels {

// statistics[sample] = {mean, 1 / sqrt(variance + epsilon)}. Dropout of whole channels just before
// the norm changes nothing but that second figure, in either direction.
struct NormStatistics {
  static constexpr std::string_view name = "norm_statistics";
  DType dtype;
  Extent extent;
  int real_channels;
  float epsilon;
  float* statistics;
  Rows x;
  DropoutMask channels = {};
};

// What both directions read.
struct NormInputs {
  Extent extent;
  float slope;
  Rows x;
  const float* statistics;
  const float* weight;
  const float* bias;
  bool gelu = false;
};

struct NormApply {
  static constexpr std::string_view name = "norm_apply";
  DType dtype;
  NormInputs in;
  Rows y;
};

// y = gelu(norm(x)), plus any residual.
struct NormApplyGelu : NormApply {
  static constexpr std::string_view name = "norm_apply_gelu";
  Rows residual;
};

// The gradient of the output is dy, plus `more_dy` if that is given.
struct NormGradInputs {
  NormInputs forward;
  Rows dy;
  Rows more_dy;
};

// sums[sample] = that sample's gradients of {bias, weight}.
struct NormGradSums {
  static constexpr std::string_view name = "norm_grad_sums";
  DType dtype;
  NormGradInputs in;
  float* sums;
  // Where there is one sample, as in batch norm, these may take the same two. Either may be null.
  float* bias_grad = nullptr;
  float* weight_grad = nullptr;
};

struct NormInputGrad {
  static constexpr std::string_view name = "norm_input_grad";
  DType dtype;
  NormGradInputs in;
  const float* sums;
  Rows dx;
  const float* share = nullptr;  // of one value in the statistics, if not 1 / voxels
};

// gradient[channel] = sums[:, which, channel], added over the few samples of a batch.
struct NormParameterGrad {
  static constexpr std::string_view name = "norm_parameter_grad";
  Extent extent;
  int which;
  float* gradient;
  const float* sums;
};

}  // namespace ingot::kernels
