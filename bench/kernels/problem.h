// A problem of ingot/kernel.h: its tensors and its cost.
#pragma once

#include <ingot/kernel.h>

#include "engine/tensor_type.h"
#include "kernels/conv/convolution.h"

namespace ingot::bench {

inline Index3 index_of(const int32_t (&values)[3]) { return {values[0], values[1], values[2]}; }
inline void assign(int32_t (&to)[3], const Index3& values) { std::ranges::copy(values, to); }

constexpr float kEpsilon = 1e-5F;  // of every family's norms

struct TensorSpec {
  const char* name;
  TensorType type;  // as Ingot's kernels store it. A user's kernel gets it without padding
};

// A matrix product also has `conv` set, to the pointwise convolution that Ingot runs it as.
struct Problem : ingot_problem {
  // What Ingot's forward convolution does besides. A user's kernel is not offered these.
  enum class Fused : uint8_t { nothing, bias_relu, statistics };
  using Pass = kernels::Convolution::Pass;

  // Only the shape of `convolution` counts. It must be pointwise to be a matrix product.
  static Problem of(const kernels::Convolution& convolution, bool as_matmul);
  static Problem of(const ingot_norm& norm, bool backward);
  static Problem of(const ingot_attention& attention, bool backward);

  bool is_convolution() const { return op <= INGOT_MATMUL; }
  bool is_norm() const { return op == INGOT_NORM_FORWARD || op == INGOT_NORM_BACKWARD; }
  bool is_backward() const { return op == INGOT_NORM_BACKWARD || op == INGOT_ATTENTION_BACKWARD; }
  DType storage() const { return dtype == INGOT_BF16 ? DType::bf16 : DType::f32; }
  ConvGeometry window() const {
    return {index_of(conv.kernel), index_of(conv.stride), index_of(conv.padding),
            index_of(conv.dilation)};
  }

  std::vector<TensorSpec> inputs() const;
  std::vector<TensorSpec> outputs() const;
  // The bytes of reading each input and writing each output once.
  double bytes() const;
  double operations() const;

  Pass pass = Pass::forward;  // of a convolution
  Fused fused = Fused::nothing;
};

}  // namespace ingot::bench
