// Computes landmarks, their covariances and their loss from heat maps.
#pragma once

#include "engine/ops/variables.h"
#include "kernels/landmarks/landmark_loss.h"

namespace ingot::ops {

inline kernels::MapGrid grid_of(const TensorType& maps) {
  require(maps.is_activation() && maps.size()[0] == 1 && maps.size()[1] > 1 && maps.size()[2] > 1,
          "the input is not pictures of 2x2 or more");
  return {maps.size()[1], maps.size()[2]};
}

// The type of landmark coordinates: [samples, x and y, points].
inline TensorType landmarks_type(int samples, int points) {
  return {DType::f32, {samples, 2, points}, Layout::channels};
}

// CoordConv's coordinate channels, at the size of x. With a threshold it adds two more, which are
// zero except where the last channel of x exceeds it.
struct CoordChannels {
  static constexpr std::string_view name = "coord_channels";
  static constexpr OpTraits traits{.strided = true};
  std::optional<float> threshold = {};

  TensorType infer(const TensorType& x) const {
    grid_of(x);
    return x.with_channels(threshold ? 5 : 3);
  }
  Grads backward(Value /*dy*/, Value /*x*/) const { return {}; }
  Kernels lower(const Operand& y, const Operand& x) const {
    return {kernels::CoordChannels{y.type.dtype, y.type.extent(), grid_of(y.type), y.rows(),
                                   threshold ? x.rows() : kernels::Rows{}, x.type.channels() - 1,
                                   threshold.value_or(0)}};
  }
};

inline kernels::MapMoments map_moments(const Operand& moments, const Operand& heat,
                                       const Operand& points, const Operand& attention,
                                       const Operand& attention_bias) {
  return {heat.type.dtype,         heat.type.extent(),
          grid_of(heat.type),      {heat.rows(), points.rows(), attention.rows()},
          attention_bias.floats(), moments.floats()};
}

// Takes dy, the moments, and the inputs of MapMoments. Gives the gradient of `heat`; the extra
// results are those of `points` and `attention`.
struct MapMomentsGrad {
  static constexpr std::string_view name = "map_moments_grad";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(std::span<const TensorType> inputs) const { return inputs[2]; }
  Kernels lower(const Operand& y, std::span<const Operand> inputs) const {
    const auto input = [&](size_t i) { return i < inputs.size() ? inputs[i] : Operand{}; };
    const int pitch = y.type.pitch();
    return {kernels::MapMomentsGrad{map_moments(inputs[1], inputs[2], input(3), input(4), input(5)),
                                    inputs[0].floats(),
                                    {y.rows(), {y.extra[0], pitch}, {y.extra[1], pitch}}}};
  }
};

// The spatial moments of heat * points * (attention + bias). It takes the first one, two or all
// four of these inputs. The bias gets no gradient.
struct MapMoments {
  static constexpr std::string_view name = "map_moments";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& heat, const TensorType& points = {},
                   const TensorType& attention = {}, const TensorType& bias = {}) const {
    grid_of(heat);
    require((points == TensorType{} || points == heat) &&
                (attention == TensorType{} ||
                 (attention == heat && bias == TensorType::vector(heat.channels()))),
            "the factors differ");
    return {DType::f32,
            {heat.samples(), kernels::MapMoment::kCount, heat.channels()},
            Layout::channels};
  }
  Grads backward_from_result(Value dy, Value y) const {
    const int count = int(y.node().inputs.size());
    std::vector<Value> inputs{dy, y};
    inputs.reserve(2 + count);
    for (int i = 0; i < count; ++i) inputs.push_back(y.input(i));
    Grads grads{emit_list(MapMomentsGrad{}, inputs)};
    for (int extra = 0; extra < std::min(count - 1, 2); ++extra)
      grads.push_back(emit(ExtraResult{grads[0].type(), extra}, grads[0]));
    return grads;
  }
  Kernels lower(const Operand& y, const Operand& heat, const Operand& points = {},
                const Operand& attention = {}, const Operand& bias = {}) const {
    return {map_moments(y, heat, points, attention, bias)};
  }
};

// Takes (moments, targets), and gives this rank's part of the mean loss over the global batch. With
// dy as a third input, it gives the gradient of the moments instead.
struct LandmarkLoss {
  static constexpr std::string_view name = "landmark_loss";
  kernels::LandmarkParams params;
  int batch;

  TensorType infer(const TensorType& moments, const TensorType& targets, const auto&... dy) const {
    require(targets == landmarks_type(moments.samples(), moments.channels()),
            "the targets do not fit the maps");
    return sizeof...(dy) == 0 ? TensorType::scalar() : moments;
  }
  Grads backward_from_result(Value dy, Value y) const {
    return {emit(*this, y.input(0), y.input(1), dy)};
  }
  Kernels lower(const Operand& y, const Operand& moments, const Operand& targets,
                const Operand& dy = {}) const {
    const int points = moments.type.channels();
    return {kernels::LandmarkLoss{params, moments.type.samples(), points,
                                  1 / (double(batch) * points), y.floats(), moments.floats(),
                                  targets.floats(), dy.floats()}};
  }
};

}  // namespace ingot::ops
