// What follows a linear layer in a transformer. Each kernel adds the layer's bias on its way, and
// its gradient sums the bias's.
#pragma once

#include "kernels/core/skeletons.h"
#include "kernels/elementwise/dropout.h"
#include "kernels/elementwise/gelu.h"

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

// The gradient of Gelu's x if that is given, and otherwise that of ResidualAdd's branch.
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

// Plain dropout, which is its own gradient.
struct Dropout {
  static constexpr std::string_view name = "dropout";
  DType dtype;
  Extent extent;
  Rows y;
  Rows x;
  DropoutMask values;
};

}  // namespace ingot::kernels
