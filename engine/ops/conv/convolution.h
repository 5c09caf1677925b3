#pragma once

#include "engine/op.h"
#include "kernels/conv/convolution.h"

namespace ingot::ops {

using Pass = kernels::Convolution::Pass;

inline kernels::Convolution convolution(Pass pass, const ConvGeometry& window, const Operand& x,
                                        const Operand& w, const Operand& y) {
  return {pass,
          x.type.dtype,
          window,
          x.type.samples(),
          x.type.size(),
          x.type.channels(),
          y.type.channels(),
          x.data,
          w.data,
          y.data};
}

struct ConvDgrad {
  static constexpr std::string_view name = "conv_dgrad";
  ConvGeometry window;
  TensorType input;

  TensorType infer(const TensorType& /*dy*/, const TensorType& /*w*/) const { return input; }
  Kernels lower(const Operand& dx, const Operand& dy, const Operand& w) const {
    return {convolution(Pass::dgrad, window, dx, w, dy)};
  }
};

// The extra result is the gradient of a bias: the sum of dy for each channel.
struct ConvWgrad {
  static constexpr std::string_view name = "conv_wgrad";
  static constexpr OpTraits traits{.on_side_stream = true};
  ConvGeometry window;

  TensorType infer(const TensorType& dy, const TensorType& x) const {
    return TensorType::filter(DType::f32, dy.channels(), window.kernel, x.channels());
  }
  Kernels lower(const Operand& dw, const Operand& dy, const Operand& x) const {
    kernels::Convolution k = convolution(Pass::wgrad, window, x, dw, dy);
    k.fused.bias_grad = dw.extra_floats();
    return {k};
  }
};

struct Conv {
  static constexpr std::string_view name = "conv";
  ConvGeometry window;

  TensorType infer(const TensorType& x, const TensorType& w) const {
    require(x.is_activation() &&
                w == TensorType::filter(x.dtype, w.samples(), window.kernel, x.channels()),
            "the filter does not fit the input and the window");
    const Index3 size = window.output_size(x.size());
    require(volume(size) > 0, "the input is smaller than the window");
    return TensorType::activation(x.dtype, x.samples(), size, w.samples());
  }
  Grads backward(Value dy, Value x, Value w) const {
    const Value dw = emit(ConvWgrad{window}, dy, x);  // first, so that dx can reuse x's memory
    return {emit(ConvDgrad{window, x.type()}, dy, w), dw};
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& w) const {
    return {convolution(Pass::forward, window, x, w, y)};
  }
};

}  // namespace ingot::ops
