// Learned 2x upsampling by a depthwise transposed convolution. See kernels/conv/depthwise.h.
#pragma once

#include "engine/ops/pooling/pooling.h"
#include "kernels/conv/depthwise.h"

namespace ingot::ops {

inline TensorType depthwise_filter(int channels) {
  constexpr int64_t kSide = kernels::DepthwiseConvTranspose::kSide;
  return {DType::f32, {kSide * kSide, channels}, Layout::channels};
}

inline Kernels depthwise(kernels::DepthwiseConvTranspose::Pass pass, const Operand& fine,
                         const Operand& coarse, const Operand& filter) {
  const auto [d, h, w] = coarse.type.size();
  return {kernels::DepthwiseConvTranspose{pass,
                                          fine.type.dtype,
                                          {coarse.type.samples() * d, h, w},
                                          coarse.type.pitch(),
                                          fine.rows(),
                                          coarse.rows(),
                                          filter.floats()}};
}

struct DepthwiseDgrad {
  static constexpr std::string_view name = "depthwise_dgrad";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& dy, const TensorType& /*filter*/) const { return halved(dy); }
  Kernels lower(const Operand& dx, const Operand& dy, const Operand& filter) const {
    return depthwise(kernels::DepthwiseConvTranspose::Pass::dgrad, dy, dx, filter);
  }
};

struct DepthwiseWgrad {
  static constexpr std::string_view name = "depthwise_wgrad";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& /*dy*/, const TensorType& x) const {
    return depthwise_filter(x.channels());
  }
  Kernels lower(const Operand& dw, const Operand& dy, const Operand& x) const {
    return depthwise(kernels::DepthwiseConvTranspose::Pass::wgrad, dy, x, dw);
  }
};

struct DepthwiseConvTranspose {
  static constexpr std::string_view name = "depthwise_conv_transpose";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& x, const TensorType& filter) const {
    require(x.is_activation() && filter == depthwise_filter(x.channels()),
            "the filter does not fit the input");
    const auto [d, h, w] = x.size();
    return TensorType::activation(x.dtype, x.samples(), {d, 2 * h, 2 * w}, x.channels());
  }
  Grads backward(Value dy, Value x, Value filter) const {
    const Value dw = emit(DepthwiseWgrad{}, dy, x);
    return {emit(DepthwiseDgrad{}, dy, filter), dw};
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& filter) const {
    return depthwise(kernels::DepthwiseConvTranspose::Pass::forward, y, x, filter);
  }
};

}  // namespace ingot::ops
