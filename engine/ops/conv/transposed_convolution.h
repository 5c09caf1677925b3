// A transposed convolution whose kernel size equals its stride, as one kernel for each pass.
// Networks emit a pointwise convolution and DepthToSpace, which fusion turns into these ops if the
// device supports them.
#pragma once

#include "engine/ops/conv/convolution.h"

namespace ingot::ops {

inline kernels::Convolution transposed_convolution(Pass pass, const Index3& block, const Operand& x,
                                                   const Operand& w, const Operand& fine) {
  kernels::Convolution k = convolution(pass, {}, x, w, fine);
  k.outputs = w.type.samples();
  k.fused.depth_to_space = {block, fine.pitch};
  return k;
}

// Takes (x, w) and an optional bias.
struct ConvTranspose {
  static constexpr std::string_view name = "conv_transpose";
  Index3 block;
  TensorType result;

  TensorType infer(const auto&... /*inputs*/) const { return result; }
  Kernels lower(const Operand& y, const Operand& x, const Operand& w,
                const Operand& bias = {}) const {
    kernels::Convolution k = transposed_convolution(Pass::forward, block, x, w, y);
    k.fused.epilogue.bias = bias.floats();
    return {k};
  }
};

struct ConvTransposeDgrad {
  static constexpr std::string_view name = "conv_transpose_dgrad";
  static constexpr OpTraits traits{.strided_first = true};
  Index3 block;
  TensorType result;

  TensorType infer(const TensorType& /*dy*/, const TensorType& /*w*/) const { return result; }
  Kernels lower(const Operand& dx, const Operand& dy, const Operand& w) const {
    return {transposed_convolution(Pass::dgrad, block, dx, w, dy)};
  }
};

// The extra result is the gradient of the bias.
struct ConvTransposeWgrad {
  static constexpr std::string_view name = "conv_transpose_wgrad";
  static constexpr OpTraits traits{.strided_first = true, .on_side_stream = true};
  Index3 block;
  TensorType result;

  TensorType infer(const TensorType& /*dy*/, const TensorType& /*x*/) const { return result; }
  Kernels lower(const Operand& dw, const Operand& dy, const Operand& x) const {
    kernels::Convolution k = transposed_convolution(Pass::wgrad, block, x, dw, dy);
    k.fused.bias_grad = dw.extra_floats();
    return {k};
  }
};

}  // namespace ingot::ops
