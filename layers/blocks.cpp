#include "layers/blocks.h"

#include <cmath>

#include "engine/ops/conv/convolution.h"
#include "engine/ops/conv/depthwise.h"
#include "engine/ops/detection/slots.h"
#include "engine/ops/elementwise/relu.h"
#include "engine/ops/norm/batch_norm.h"
#include "engine/ops/norm/group_norm.h"
#include "engine/ops/norm/residual_instance_norm.h"
#include "engine/ops/pooling/pooling.h"

namespace ingot {
namespace {

constexpr float kNormEpsilon = 1e-5F;  // PyTorch's default

struct Weights {
  Value filter, bias;
};

// As in PyTorch, the fan-in is the product of all axes but the first, whatever they mean.
Weights weights(const Scope& scope, const Shape& shape, const Shape& strides,
                const TensorType& type, const ConvOptions& options) {
  const int64_t fan_in = element_count(shape) / shape[0];
  const float slope = options.init_slope;
  const bool uniform = options.uniform_init;
  const float default_stddev = uniform ? std::sqrt(1 / (3 * float(fan_in)))
                                       : std::sqrt(2 / ((1 + slope * slope) * float(fan_in)));
  const float stddev = options.stddev > 0 ? options.stddev : default_stddev;
  const int outputs = options.channels;
  const Value filter = scope.parameter({"weight", shape, strides, type, 0, stddev, uniform});
  if (!options.bias) return {filter, {}};
  return {filter, scope.parameter({"bias",
                                   {outputs},
                                   {1},
                                   TensorType::vector(outputs),
                                   options.initial_bias,
                                   uniform && options.stddev == 0 ? default_stddev : 0,
                                   uniform})};
}

// Removes the depth from the shape or the strides of a filter, if it is planar.
Shape stored_axes(Shape axes, const ConvOptions& options) {
  if (options.planar) axes.erase(axes.begin() + 2);
  return axes;
}

Weights conv_weights(const Scope& scope, const TensorType& x, const ConvOptions& options) {
  const auto [d, h, w] = options.kernel;
  const int64_t tap = x.pitch();
  require(d == 1 || !options.planar, "a planar filter has no depth");
  return weights(scope, stored_axes({options.channels, x.channels(), d, h, w}, options),
                 stored_axes({tap * w * h * d, 1, tap * w * h, tap * w, tap}, options),
                 TensorType::filter(DType::f32, options.channels, options.kernel, x.channels()),
                 options);
}

struct Biased {
  Value x, bias;

  // Splits y into the input and the bias of its AddBias. The bias is empty if y has none.
  static Biased parts_of(Value y) {
    return made_by<ops::AddBias>(y) ? Biased{y.input(0), y.input(1)} : Biased{y, {}};
  }
};

Value with_bias(Value x, Value bias) { return bias ? emit(ops::AddBias{}, x, bias) : x; }

// A 1x1 convolution. `shape` and `strides` describe its filter as model files hold it.
Value pointwise_conv(const Scope& scope, Value x, const Shape& shape, const Shape& strides,
                     const ConvOptions& options) {
  const auto type =
      TensorType::filter(DType::f32, options.channels, {1, 1, 1}, x.type().channels());
  const auto [filter, bias] = weights(scope, shape, strides, type, options);
  return with_bias(emit(ops::Conv{}, x, filter), bias);
}

Value plus(Value sum, Value term) { return sum ? emit(ops::Add{}, sum, term) : term; }

}  // namespace

Value conv(const Scope& scope, Value x, const ConvOptions& options) {
  const auto [filter, bias] = conv_weights(scope, x.type(), options);
  const ConvGeometry window =
      ConvGeometry::centred(options.kernel, options.stride, options.dilation);
  return with_bias(emit(ops::Conv{window}, x, filter), bias);
}

Value linear(const Scope& scope, Value x, const ConvOptions& options, int axes) {
  Shape shape{options.channels, x.type().channels()};
  Shape strides{x.type().pitch(), 1};
  shape.resize(axes, 1);
  strides.resize(axes, 0);
  return pointwise_conv(scope, x, shape, strides, options);
}

// Padding each filter's outputs with zeros to the full width turns the concatenation into a sum.
// Fusion makes that sum one kernel, and merges each branch's dgrad into that of the other
// convolution that reads the same input.
Value concat_convs(std::span<const std::pair<Scope, Value>> branches, const ConvOptions& options) {
  ops::ShiftOutputs pad_outputs{0, options.channels * int(branches.size())};
  Value sums;
  Value biases;
  for (const auto& [scope, x] : branches) {
    const auto [filter, bias] = conv_weights(scope, x.type(), options);
    sums = plus(sums, emit(ops::Conv{}, x, emit(pad_outputs, filter)));
    biases = plus(biases, emit(pad_outputs, bias));
    pad_outputs.shift += options.channels;
  }
  return emit(ops::AddBias{}, sums, biases);
}

// The output blocks do not overlap, so this is a pointwise convolution followed by DepthToSpace.
Value conv_transpose(const Scope& scope, Value x, const ConvOptions& options) {
  const int inputs = x.type().channels();
  const auto [d, h, w] = options.stride;
  const int padded = round_up(options.channels, kernels::kChannelPack);
  const int64_t row = x.type().pitch();
  const int64_t tap = padded * row;
  const auto [filter, bias] =
      weights(scope, stored_axes({inputs, options.channels, d, h, w}, options),
              stored_axes({1, row, tap * w * h, tap * w, tap}, options),
              TensorType::filter(DType::f32, d * h * w * padded, {1, 1, 1}, inputs), options);
  const Value blocks = emit(ops::Conv{}, x, filter);
  return with_bias(emit(ops::DepthToSpace{options.stride, options.channels}, blocks), bias);
}

Value patch_conv(const Scope& scope, Value x, const ConvOptions& options) {
  const auto [d, h, w] = options.stride;
  const int64_t tap = x.type().pitch();
  const Value blocks = emit(ops::SpaceToDepth{options.stride}, x);
  return pointwise_conv(scope, blocks, {options.channels, x.type().channels(), d, h, w},
                        {tap * w * h * d, 1, tap * w * h, tap * w, tap}, options);
}

Value conv_of_windows(const Scope& scope, Value windows, const ConvOptions& options) {
  const int64_t tap = windows.type().channels() / kernels::CellWindows::kTaps;
  return pointwise_conv(scope, windows, {options.channels, tap, 3, 3}, {9 * tap, 1, 3 * tap, tap},
                        options);
}

Value depthwise_conv_transpose(const Scope& scope, Value x) {
  constexpr std::array kBilinear{0.25F, 0.75F, 0.75F, 0.25F};
  constexpr int64_t kSide = kBilinear.size();
  const int64_t tap = x.type().pitch();
  ParameterSpec spec{"weight",
                     {x.type().channels(), 1, kSide, kSide},
                     {1, 0, kSide * tap, tap},
                     ops::depthwise_filter(x.type().channels())};
  for (const float down : kBilinear) {
    for (const float across : kBilinear) spec.initial_pattern.push_back(down * across);
  }
  return emit(ops::DepthwiseConvTranspose{}, x, scope.parameter(std::move(spec)));
}

Value instance_norm(const Scope& scope, Value x) {
  const int channels = x.type().channels();
  const Value weight = scope.per_channel("weight", channels, 1);
  const Value bias = scope.per_channel("bias", channels, 0);
  return emit(ops::InstanceNorm{}, x, emit(ops::NormStatistics{kNormEpsilon}, x), weight, bias);
}

Value residual_instance_norm(const Scope& scope, Value x, Value residual, float slope) {
  const Value weight = scope.per_channel("weight", x.type().channels(), 0);
  const Value bias = scope.per_channel("bias", x.type().channels(), 0);
  return emit(ops::ResidualInstanceNorm{slope}, x, emit(ops::NormStatistics{kNormEpsilon}, x),
              weight, bias, residual);
}

Value instance_norm_gelu(const Scope& scope, Value x, const Dropout& channels, Value residual) {
  const Value weight = scope.per_channel("weight", x.type().channels(), 1);
  const Value bias = scope.per_channel("bias", x.type().channels(), 0);
  const ops::NormStatistics measure{kNormEpsilon, {channels.probability, channels.layer}};
  const Value statistics = channels.key ? emit(measure, x, channels.key) : emit(measure, x);
  const ops::InstanceNorm normalize{.gelu = true};
  return residual ? emit(normalize, x, statistics, weight, bias, residual)
                  : emit(normalize, x, statistics, weight, bias);
}

Value instance_norm(Value x) {
  const auto all = [&](float value) {
    return x.graph->constant(HostTensor::of(std::vector(x.type().channels(), value)),
                             Layout::channels);
  };
  return emit(ops::InstanceNorm{}, x, emit(ops::NormStatistics{kNormEpsilon}, x), all(1), all(0));
}

Value group_norm(const Scope& scope, Value x, const GroupNormOptions& options, Value shift) {
  const Value weight = scope.per_channel("weight", x.type().channels(), 1);
  const Value bias = scope.per_channel("bias", x.type().channels(), 0);
  const ops::GroupNorm normalize{{options.groups, options.silu}};
  const ops::GroupStatistics measure{normalize.params, kNormEpsilon};
  if (!shift) return emit(normalize, x, emit(measure, x), weight, bias);
  const auto [unbiased, earlier_bias] = Biased::parts_of(x);
  const Value whole = with_bias(shift, earlier_bias);
  return emit(normalize, unbiased, emit(measure, unbiased, whole), weight, bias, whole);
}

Value batch_norm(const Scope& scope, Value biased, const BatchNormOptions& options) {
  // Clearing both the input and the output stops gradients into and out of the empty slots.
  const Value slots = options.training ? options.slots : Value{};
  const auto cleared = [&](Value all) {
    return slots ? emit(ops::ClearEmptySlots{}, all, slots) : all;
  };
  const auto [unbiased, cancelled] = Biased::parts_of(biased);
  const Value x = cleared(unbiased);
  const int channels = x.type().channels();
  const Value weight = scope.per_channel("weight", channels, 1);
  const Value bias = scope.per_channel("bias", channels, 0);
  std::vector<Value> sources{scope.per_channel("running_mean", channels, 0),
                             scope.per_channel("running_var", channels, 1)};
  if (cancelled) sources.push_back(cancelled);
  const ProcessGroup* group = options.synchronised;
  const Shard shard = group && options.training ? group->shard_of(group->size()) : Shard{0, 1, 1};
  if (options.training) {
    sources.push_back(ops::gather_samples(
        slots ? emit(ops::SlotMoments{}, x, slots) : emit(ops::BatchMoments{}, x), shard));
  }
  const Value statistics =
      emit_list(ops::BatchStatistics{kNormEpsilon, 0.1F, bool(cancelled)}, sources);
  const ops::BatchNorm normalize{options.slope, !shard.whole()};
  return cleared(options.residual ? emit(normalize, x, statistics, weight, bias, options.residual)
                                  : emit(normalize, x, statistics, weight, bias));
}

Value relu(Value x, const Dropout& dropout) {
  if (dropout.probability == 0) return emit(ops::Relu{}, x);
  return emit(ops::Relu{dropout.probability, dropout.layer}, x, dropout.key);
}

Value leaky_relu(Value x, float slope) { return emit(ops::LeakyRelu{slope}, x); }

Value concatenate(Value first, Value second) { return emit(ops::ConcatChannels{}, first, second); }

Value sigmoid(Value convolved) {
  const auto [x, bias] = Biased::parts_of(convolved);
  return emit(ops::Sigmoid{}, x, bias);
}

Value add_convolved(Value x, std::span<const Value> convolved) {
  Biased sum;
  for (const Value& y : convolved) {
    const Biased term = Biased::parts_of(y);
    sum = {plus(sum.x, term.x), plus(sum.bias, term.bias)};
  }
  return x ? emit(ops::AddWithBias{}, sum.x, x, sum.bias) : with_bias(sum.x, sum.bias);
}

Value max_pool(Value x) { return emit(ops::MaxPool{}, x); }

Value avg_pool(Value x, const Index3& block) {
  return emit(ops::SumPool{1 / float(volume(block)), block}, x);
}

Value add_upsampled(Value fine, Value coarse) {
  std::vector<Value> terms;
  for (const Value& sum : {fine, coarse}) {
    require(made_by<ops::AddWithBias>(sum) != nullptr, "the inputs are not residual sums");
    terms.insert(terms.end(), {sum.input(0), sum.input(1), sum.input(2)});
  }
  return emit_list(ops::AddUpsampled{}, terms);
}

}  // namespace ingot
