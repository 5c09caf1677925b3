// The kernels that follow a linear layer in a transformer. Each one also adds the layer's bias, and
// the backward kernel sums the bias's gradient.
#pragma once

#include "kernels/core/skeletons.h"
#include "kernels/elementwise/activations.h"
#include "kernels/elementwise/dropout.h"

namespace ingot::kernels {

// y = skip + drop_path(branch + bias).
struct ResidualAdd {
  static constexpr std::string_view name = "residual_add";
  DType dtype;
  Extent extent;
  Rows y;
  Rows branch;
  Rows skip;
  const float* bias;
  DropoutMask path;
};

// y = gelu(x + bias).
struct Gelu {
  static constexpr std::string_view name = "gelu";
  DType dtype;
  Extent extent;
  Rows y;
  Rows x;
  const float* bias;
};

// The backward pass of Gelu if `x` is given, and otherwise of ResidualAdd's branch.
struct ResidualGrad {
  static constexpr std::string_view name = "residual_grad";
  DType dtype;
  Extent extent;
  Rows dx;
  float* bias_grad;  // may be null
  Rows dy;
  DropoutMask path = {};
  Rows x = {};
  const float* bias = nullptr;
};

// Elementwise dropout. The backward pass is the same kernel, applied to dy.
struct Dropout {
  static constexpr std::string_view name = "dropout";
  DType dtype;
  Extent extent;
  Rows y;
  Rows x;
  DropoutMask values;
};

}  // namespace ingot::kernels
