#include "layers/blocks.h"

#include <cmath>

#include "engine/ops/convolution.h"
#include "engine/ops/norm.h"
#include "engine/ops/rearrange.h"

namespace ingot {
namespace {

Value per_channel(const Scope& scope, const std::string& name, int channels, float initial) {
  return scope.parameter({name, {channels}, {1}, TensorType::vector(channels), initial});
}

// As in PyTorch, the fan-in is the product of all axes but the first, whatever they mean.
Value filter(const Scope& scope, const Shape& shape, const Shape& strides, const TensorType& type,
             float slope) {
  const int64_t fan_in = element_count(shape) / shape[0];
  const float deviation = std::sqrt(2 / ((1 + slope * slope) * float(fan_in)));
  return scope.parameter({"weight", shape, strides, type, 0, deviation});
}

Value add_bias(const Scope& scope, Value x) {
  return emit(ops::AddBias{}, x, per_channel(scope, "bias", x.type().channels(), 0));
}

}  // namespace

Value conv(const Scope& scope, Value x, const ConvOptions& options) {
  const int inputs = x.type().channels();
  const auto [d, h, w] = options.kernel;
  const int64_t tap = x.type().pitch();
  const Value weight = filter(
      scope, {options.channels, inputs, d, h, w}, {tap * w * h * d, 1, tap * w * h, tap * w, tap},
      TensorType::filter(DType::f32, options.channels, options.kernel, inputs), options.init_slope);
  const Window window{options.kernel, options.stride, {d / 2, h / 2, w / 2}};
  return add_bias(scope, emit(ops::Conv{window}, x, weight));
}

// The blocks do not overlap, so each is one row of a matrix product.
Value upsample(const Scope& scope, Value x, const ConvOptions& options) {
  const int inputs = x.type().channels();
  const auto [d, h, w] = options.stride;
  const int padded = round_up(options.channels, kernels::kLanes);
  const int64_t row = x.type().pitch();
  const int64_t tap = padded * row;
  const Value weight = filter(
      scope, {inputs, options.channels, d, h, w}, {1, row, tap * w * h, tap * w, tap},
      TensorType::filter(DType::f32, d * h * w * padded, {1, 1, 1}, inputs), options.init_slope);
  const Value blocks = emit(ops::Conv{}, x, weight);
  return add_bias(scope, emit(ops::SpreadBlocks{options.stride, options.channels}, blocks));
}

Value instance_norm(const Scope& scope, Value x) {
  const int channels = x.type().channels();
  const Value weight = per_channel(scope, "weight", channels, 1);
  const Value bias = per_channel(scope, "bias", channels, 0);
  return emit(ops::Normalize{}, x, emit(ops::NormStatistics{1e-5F}, x), weight, bias);
}

Value leaky_relu(Value x, float slope) { return emit(ops::LeakyRelu{slope}, x); }

Value concatenate(Value first, Value second) { return emit(ops::ConcatChannels{}, first, second); }

}  // namespace ingot
