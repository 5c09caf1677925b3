// Arithmetic on whole channels-last tensors. Any output may be its kernel's first input.
#pragma once

#include <cmath>

#include "kernels/core/skeletons.h"
#include "kernels/elementwise/activations.h"

namespace ingot::kernels {

HOST_DEVICE Float8 leaky_relu(const Float8& x, float slope) {
  return where_positive(x, x, x * slope);
}

HOST_DEVICE Float8 leaky_relu_grad(const Float8& dy, const Float8& x, float slope) {
  return where_positive(x, dy, dy * slope);
}

HOST_DEVICE Float8 sigmoid(Float8 x, int real_in_pack) {
  UNROLL
  for (int i = 0; i < kChannelPack; ++i) x[i] = i < real_in_pack ? 1 / (1 + expf(-x[i])) : 0;
  return x;
}

// y = f(a, b, per_channel). The formula determines which operands are read.
struct Elementwise {
  static constexpr std::string_view name = "elementwise";
  enum class Formula : uint8_t {
    add,
    scale,
    add_bias,
    add_with_bias,
    leaky_relu,
    leaky_relu_grad,
    sigmoid,
    sigmoid_grad,
    silu,
    silu_grad
  };

  Formula formula;
  DType dtype;
  Extent extent;
  Rows y;
  Rows a;
  Rows b = {};
  const float* per_channel = nullptr;
  float factor = 0;
  int real_channels = 0;  // for formulas that would turn zero padding nonzero
};

// A weighted sum of scalars, such as the terms of a loss. Each scalar is stored as one pack.
struct WeightedSum {
  static constexpr std::string_view name = "weighted_sum";
  static constexpr int kMaxTerms = 48;

  int count;
  float* y;
  std::array<const float*, kMaxTerms> terms = {};
  std::array<float, kMaxTerms> weights = {};
};

// sums[channel] = the sum of x over all rows.
struct ChannelSum {
  static constexpr std::string_view name = "channel_sum";
  DType dtype;
  int64_t rows;
  int channels;
  float* sums;
  Rows x;
};

// Converts whole packs to float.
struct CastToFloat {
  static constexpr std::string_view name = "cast_to_float";
  DType dtype;
  int64_t packs;
  float* y;
  const void* x;
};

// Converts whole packs from float to `dtype`.
struct CastFromFloat {
  static constexpr std::string_view name = "cast_from_float";
  DType dtype;
  int64_t packs;
  void* y;
  const float* x;
};

}  // namespace ingot::kernels
