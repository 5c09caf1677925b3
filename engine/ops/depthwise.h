// The learned upsampling of kernels/depthwise.h.
#pragma once

#include "engine/ops/pooling.h"

namespace ingot::ops {

inline TensorType depthwise_filter(int channels) {
  constexpr int64_t kSide = kernels::DepthwiseUpsample::kSide;
  return {DType::f32, {kSide * kSide, channels}, Layout::channels};
}

inline Kernels depthwise(kernels::DepthwiseUpsample::Pass pass, const Operand& fine,
                         const Operand& coarse, const Operand& filter) {
  const auto [d, h, w] = coarse.type.size();
  return {kernels::DepthwiseUpsample{pass,
                                     fine.type.dtype,
                                     {coarse.type.samples() * d, h, w},
                                     coarse.type.pitch(),
                                     fine.rows(),
                                     coarse.rows(),
                                     filter.floats()}};
}

struct DepthwiseInputGrad {
  static constexpr std::string_view name = "depthwise_input_grad";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& dy, const TensorType& /*filter*/) const { return halved(dy); }
  Kernels lower(const Operand& dx, const Operand& dy, const Operand& filter) const {
    return depthwise(kernels::DepthwiseUpsample::Pass::input_grad, dy, dx, filter);
  }
};

struct DepthwiseFilterGrad {
  static constexpr std::string_view name = "depthwise_filter_grad";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& /*dy*/, const TensorType& x) const {
    return depthwise_filter(x.channels());
  }
  Kernels lower(const Operand& dw, const Operand& dy, const Operand& x) const {
    return depthwise(kernels::DepthwiseUpsample::Pass::filter_grad, dy, x, dw);
  }
};

struct DepthwiseUpsample {
  static constexpr std::string_view name = "depthwise_upsample";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& x, const TensorType& filter) const {
    require(x.is_activation() && filter == depthwise_filter(x.channels()),
            "the filter does not fit the input");
    const auto [d, h, w] = x.size();
    return TensorType::activation(x.dtype, x.samples(), {d, 2 * h, 2 * w}, x.channels());
  }
  Grads backward(Value dy, Value x, Value filter) const {
    const Value dw = emit(DepthwiseFilterGrad{}, dy, x);
    return {emit(DepthwiseInputGrad{}, dy, filter), dw};
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& filter) const {
    return depthwise(kernels::DepthwiseUpsample::Pass::forward, y, x, filter);
  }
};

}  // namespace ingot::ops
