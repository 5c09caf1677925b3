// Diffusion noising and sampling. See kernels/diffusion/sampler.h. Each sample has its own random
// key and kernels::SamplerCoefficients.
#pragma once

#include "engine/ops/variables.h"
#include "kernels/diffusion/sampler.h"

namespace ingot::ops {

inline TensorType coefficients_type(int samples) {
  return {DType::u8, {samples, sizeof(kernels::SamplerCoefficients)}};
}
inline TensorType keys_type(int samples) {
  return {DType::u8, {samples, sizeof(kernels::SampleKey)}};
}

inline TensorType pictures_type(int samples, int height, int width) {
  return TensorType::activation(DType::f32, samples, {1, height, width}, kernels::kColours);
}
// The hints have one channel for the line drawing, followed by the reference's colours.
inline TensorType hints_for(const TensorType& pictures) {
  return pictures.with_channels(1 + kernels::kColours);
}
inline TensorType checked_pictures(const TensorType& x) {
  require(x.is_activation() && x == pictures_type(x.samples(), x.size()[1], x.size()[2]),
          "{} is not pictures", x.text());
  return x;
}

struct SampleNoise {
  static constexpr std::string_view name = "sample_noise";
  TensorType pictures;

  TensorType infer(const TensorType& keys, const TensorType& coefficients) const {
    require(keys == keys_type(pictures.samples()) &&
                coefficients == coefficients_type(pictures.samples()),
            "each sample needs a key and coefficients");
    return checked_pictures(pictures);
  }
  Kernels lower(const Operand& y, const Operand& keys, const Operand& coefficients) const {
    return {kernels::SampleNoise{pictures.extent(), y.floats(), keys.as<kernels::SampleKey>(),
                                 coefficients.as<kernels::SamplerCoefficients>()}};
  }
};

// Gives the gradient of the predicted noise. The extra result is the gradient of x.
struct SamplerStepGrad {
  static constexpr std::string_view name = "sampler_step_grad";

  TensorType infer(const TensorType& /*dy*/, const TensorType& /*x*/,
                   const TensorType& /*coefficients*/, const TensorType& predicted) const {
    return predicted;
  }
  Kernels lower(const Operand& y, const Operand& dy, const Operand& x, const Operand& coefficients,
                const Operand& predicted) const {
    return {kernels::SamplerStep{y.type.dtype, y.type.extent(),
                                 coefficients.as<kernels::SamplerCoefficients>(), dy.floats(),
                                 x.floats(), predicted.data, nullptr, y.data, y.extra_floats()}};
  }
};

// One sampler step. Without `predicted` it only adds noise, and has no backward.
struct SamplerStep {
  static constexpr std::string_view name = "sampler_step";
  static constexpr OpTraits traits{.in_place = true};

  TensorType infer(const TensorType& x, const TensorType& noise, const TensorType& coefficients,
                   const TensorType& predicted = {}) const {
    require(noise == x && coefficients == coefficients_type(x.samples()) &&
                (predicted == TensorType{} || predicted.with_dtype(DType::f32) == x),
            "the noise, coefficients and prediction do not fit the pictures");
    return checked_pictures(x);
  }
  Grads backward(Value dy, Value x, Value /*noise*/, Value coefficients,
                 Value predicted = {}) const {
    require(bool(predicted), "noising has no gradient rule");
    const Value predicted_grad = emit(SamplerStepGrad{}, dy, x, coefficients, predicted);
    return {emit(ExtraResult{x.type()}, predicted_grad), {}, {}, predicted_grad};
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& noise,
                const Operand& coefficients, const Operand& predicted = {}) const {
    return {kernels::SamplerStep{predicted.type.dtype, y.type.extent(),
                                 coefficients.as<kernels::SamplerCoefficients>(), y.floats(),
                                 x.floats(), predicted.data, noise.floats()}};
  }
};

struct DenoiserInputGrad {
  static constexpr std::string_view name = "denoiser_input_grad";

  TensorType infer(const TensorType& dy) const {
    return dy.with_channels(kernels::kColours).with_dtype(DType::f32);
  }
  Kernels lower(const Operand& dx, const Operand& dy) const {
    return {kernels::DenoiserInput{dy.type.dtype, dy.type.extent().rows(), dy.data, dx.floats(),
                                   nullptr}};
  }
};

struct DenoiserInput {
  static constexpr std::string_view name = "denoiser_input";
  static constexpr int kChannels = 1 + 2 * kernels::kColours;
  DType dtype;

  TensorType infer(const TensorType& x, const TensorType& hints) const {
    require(hints == hints_for(checked_pictures(x)), "the hints do not fit the pictures");
    return x.with_channels(kChannels).with_dtype(dtype);
  }
  Grads backward(Value dy, Value /*x*/, Value /*hints*/) const {
    return {emit(DenoiserInputGrad{}, dy)};
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& hints) const {
    return {
        kernels::DenoiserInput{dtype, y.type.extent().rows(), y.data, x.floats(), hints.floats()}};
  }
};

struct TimestepEmbedding {
  static constexpr std::string_view name = "timestep_embedding";
  DType dtype;
  int channels;

  TensorType infer(const TensorType& coefficients) const {
    require(coefficients == coefficients_type(coefficients.samples()) &&
                channels % kernels::kChannelPack == 0,
            "it takes coefficients, and gives whole packs");
    return TensorType::activation(dtype, coefficients.samples(), {1, 1, 1}, channels);
  }
  Kernels lower(const Operand& y, const Operand& coefficients) const {
    return {kernels::TimestepEmbedding{dtype, y.type.samples(), channels, y.data,
                                       coefficients.as<kernels::SamplerCoefficients>()}};
  }
};

}  // namespace ingot::ops
