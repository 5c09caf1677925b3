// A transposed convolution whose kernel is its stride, as one kernel for each pass. A network emits
// a pointwise convolution and DepthToSpace, and fusion makes these where the device has the
// kernels.
#pragma once

#include "engine/ops/conv/convolution.h"

namespace ingot::ops {

inline kernels::Convolution transposed_convolution(Pass pass, const Index3& block, const Operand& x,
                                                   const Operand& w, const Operand& fine) {
  kernels::Convolution k = convolution(pass, {}, x, w, fine);
  k.outputs = w.type.samples();
  k.fused.spread = {block, fine.pitch};
  return k;
}

// A third input is a bias.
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

// Its extra result is the gradient of the bias.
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
