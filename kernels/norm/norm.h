// Instance norm, fused with a leaky ReLU (a slope of 1 disables it) or a GELU. Each direction is a
// reduction and then a map. The backward pass recomputes the activation's input from x.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/elementwise/activations.h"
#include "kernels/elementwise/dropout.h"
#include "kernels/elementwise/elementwise.h"

namespace ingot::kernels {

// statistics[sample] = {mean, 1 / sqrt(variance + epsilon)}. Channel dropout just before the norm
// is folded into the second value, since it changes nothing else in either direction.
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

// The inputs that the forward and backward kernels share.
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
  // With a single sample, as in batch norm, the two sums can also be written straight to the
  // parameters' gradients. Either may be null.
  float* bias_grad = nullptr;
  float* weight_grad = nullptr;
};

struct NormInputGrad {
  static constexpr std::string_view name = "norm_input_grad";
  DType dtype;
  NormGradInputs in;
  const float* sums;
  Rows dx;
  const float* inverse_count = nullptr;  // 1 / the number of values, if not 1 / voxels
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
