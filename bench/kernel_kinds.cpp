// The kinds of layer that the kernel benchmark can build at any shape.
#include <cmath>

#include "bench/kernel_bench.h"
#include "engine/ops/attention/full_attention.h"
#include "engine/ops/attention/window_attention.h"
#include "engine/ops/augment/patches.h"
#include "engine/ops/conv/convolution.h"
#include "engine/ops/conv/depthwise.h"
#include "engine/ops/detection/objects.h"
#include "engine/ops/elementwise/relu.h"
#include "engine/ops/landmarks/adaptive_wing.h"
#include "engine/ops/norm/batch_norm.h"
#include "engine/ops/norm/group_norm.h"
#include "engine/ops/norm/instance_norm.h"
#include "engine/ops/pooling/pooling.h"

namespace ingot::bench {
namespace {

using Passes = std::vector<Pass>;

struct Forward {
  Value y;
  std::vector<Value> wanted;  // the inputs whose gradients a network takes
};

Passes forward_only(const std::function<Value(Case&)>& forward) {
  return {{"", [=](Case& c) { c.output(forward(c)); }}};
}

// Returns a forward pass, and a backward pass named `second`. Unless `keeps_y` is set, the backward
// pass runs only as much of the forward pass as the gradient needs.
Passes forward_and_backward(const char* second, const std::function<Forward(Case&)>& forward,
                            bool keeps_y = false) {
  const auto backward = [=](Case& c) {
    const auto [y, wanted] = forward(c);
    if (keeps_y) c.output(y);
    c.output_gradients(y, wanted);
  };
  return {{"forward", [=](Case& c) { c.output(forward(c).y); }}, {second, backward}};
}

void require_picture(const Layer& layer) { require(layer.size[0] == 1, "it takes only pictures"); }

void require_square(const Layer& layer) {
  require_picture(layer);
  require(layer.size[1] == layer.size[2], "it takes only square pictures");
}

// Computes one value of a convolution's pass as a plain sum. The case's inputs are x, w and dy.
double direct_sum(const Layer& layer, ops::Pass pass, const Case& c, int64_t index) {
  const ConvGeometry& window = layer.window;
  const Index3 out_size = window.output_size(layer.size);
  const int64_t taps = volume(window.kernel), inputs = layer.channels, outputs = layer.outputs;
  const auto value = [&](int tensor, int64_t at) -> double {
    return c.inputs[tensor].values<float>()[at];
  };
  // The row of x that a row of y reads at a tap, or -1.
  const auto source_of = [&](int64_t row, int64_t tap) -> int64_t {
    Index3 at = unflatten(row % volume(out_size), out_size);
    for (int a = 0; a < 3; ++a) at[a] = at[a] * window.stride[a] + window.shift(int(tap))[a];
    if (!contains(layer.size, at)) return -1;
    return row / volume(out_size) * volume(layer.size) + flatten(at, layer.size);
  };

  double sum = 0;
  if (pass == ops::Pass::wgrad) {
    for (int64_t row = 0; row < layer.samples * volume(out_size); ++row) {
      if (const int64_t source = source_of(row, index / inputs % taps); source >= 0)
        sum += value(0, source * inputs + index % inputs) *
               value(2, row * outputs + index / inputs / taps);
    }
    return sum;
  }
  for (int64_t tap = 0; tap < taps; ++tap) {
    if (pass == ops::Pass::forward) {
      const int64_t source = source_of(index / outputs, tap);
      for (int64_t i = 0; source >= 0 && i < inputs; ++i)
        sum +=
            value(0, source * inputs + i) * value(1, (index % outputs * taps + tap) * inputs + i);
      continue;
    }
    Index3 at = unflatten(index / inputs % volume(layer.size), layer.size);
    for (int a = 0; a < 3; ++a) at[a] = (at[a] - window.shift(int(tap))[a]) / window.stride[a];
    const int64_t row =
        index / inputs / volume(layer.size) * volume(out_size) + flatten(at, out_size);
    if (!contains(out_size, at) || source_of(row, tap) != index / inputs) continue;
    for (int64_t o = 0; o < outputs; ++o)
      sum += value(2, row * outputs + o) * value(1, (o * taps + tap) * inputs + index % inputs);
  }
  return sum;
}

Passes convolution(const Layer& layer) {
  const auto convolve = [=](Case& c) {
    const Value x = c.activation(layer.channels);
    return emit(ops::Conv{layer.window}, x,
                c.filter(layer.outputs, layer.window.kernel, layer.channels));
  };
  const auto gradient = [=](int input, Case& c) {
    const Value y = convolve(c);
    c.output_gradients(y, {y.input(input)});
  };
  const auto formula = [&](ops::Pass pass) { return std::bind_front(direct_sum, layer, pass); };
  return {{"forward", [=](Case& c) { c.output(convolve(c)); }, formula(ops::Pass::forward)},
          {"input_grad", std::bind_front(gradient, 0), formula(ops::Pass::dgrad)},
          {"filter_grad", std::bind_front(gradient, 1), formula(ops::Pass::wgrad)},
          {"forward_bias_relu",
           [=](Case& c) {
             const Value y = convolve(c);
             c.output(emit(ops::Relu{}, emit(ops::AddBias{}, y, c.vector(layer.outputs))));
           },
           [=](const Case& c, int64_t index) {
             return std::max(0.0, direct_sum(layer, ops::Pass::forward, c, index) +
                                      c.inputs[2].values<float>()[index % layer.outputs]);
           }},
          {"forward_statistics",
           [=](Case& c) {
             const Value y = convolve(c);
             const Value statistics = emit(ops::NormStatistics{1e-5F}, y);
             c.output(y);
             c.output(statistics);
           },
           formula(ops::Pass::forward)}};
}

template <bool IsGelu>
Passes instance_norm(const Layer& layer) {
  return forward_and_backward("with_gradient", [=](Case& c) -> Forward {
    const Value x = c.activation(layer.channels);
    const Value weight = c.vector(layer.channels);
    const Value y = emit(ops::InstanceNorm{.gelu = IsGelu}, x, emit(ops::NormStatistics{1e-5F}, x),
                         weight, weight);
    return {IsGelu ? y : emit(ops::LeakyRelu{0.01F}, y), {x}};
  });
}

template <bool HasResidual>
Passes batch_norm(const Layer& layer) {
  const auto forward = [=](Case& c) -> Forward {
    const Value x = c.activation(layer.channels);
    const Value weight = c.vector(layer.channels);
    const Value running = c.vector(layer.channels);
    const Value statistics = emit_list(ops::BatchStatistics{1e-5F, 0},
                                       std::array{running, running, emit(ops::BatchMoments{}, x)});
    const ops::BatchNorm norm{0, false};
    return {HasResidual ? emit(norm, x, statistics, weight, weight, c.activation(layer.channels))
                        : emit(norm, x, statistics, weight, weight),
            {x}};
  };
  return forward_and_backward("with_gradient", forward, /*keeps_y=*/true);
}

Passes layer_norm(const Layer& layer) {
  return forward_and_backward("gradient", [=](Case& c) -> Forward {
    const Value x = c.activation(layer.channels);
    const Value weight = c.vector(layer.channels);
    return {emit(ops::LayerNorm{1e-5F}, x, weight, weight), {x}};
  });
}

Passes group_norm_silu(const Layer& layer) {
  return forward_and_backward("backward", [=](Case& c) -> Forward {
    const ops::GroupNormParams params{32, true};
    const Value x = c.activation(layer.channels);
    const Value weight = c.vector(layer.channels);
    return {emit(ops::GroupNorm{params}, x, emit(ops::GroupStatistics{params, 1e-5F}, x), weight,
                 weight),
            {x}};
  });
}

Passes window_attention(const Layer& layer) {
  return forward_and_backward("gradient", [=](Case& c) -> Forward {
    const Index3& window = layer.window.kernel;
    const ops::WindowParams params{window,
                                   {window[0] / 2, window[1] / 2, window[2] / 2},
                                   4,
                                   2 / std::sqrt(float(layer.channels))};
    const Value qkv = c.activation(3 * layer.channels);
    const Value table = c.input(params.table_type());
    return {emit(ops::Attention{params}, qkv, table), {qkv, table}};
  });
}

Passes full_attention(const Layer& layer) {
  return forward_and_backward("backward", [=](Case& c) -> Forward {
    constexpr int64_t kMaxVoxels = 4096;  // it stores a score for every pair
    require(volume(layer.size) <= kMaxVoxels, "it takes at most {} voxels", kMaxVoxels);
    const Value qkv = c.activation(3 * layer.channels);
    return {ops::full_attention(qkv, 4), {qkv}};
  });
}

Passes max_pool(const Layer& layer) {
  return forward_and_backward("with_gradient", [=](Case& c) -> Forward {
    require_picture(layer);
    const Value x = c.activation(layer.channels);
    return {emit(ops::MaxPool{}, x), {x}};
  });
}

Passes depth_to_space(const Layer& layer) {
  return forward_only([=](Case& c) {
    return emit(ops::DepthToSpace{{2, 2, 2}, layer.channels},
                c.activation(8 * round_up(layer.channels, kernels::kChannelPack)));
  });
}

Passes depthwise_conv_transpose(const Layer& layer) {
  return forward_and_backward("backward", [=](Case& c) -> Forward {
    require_picture(layer);
    const Value x = c.activation(layer.channels);
    const Value filter = c.input(ops::depthwise_filter(layer.channels));
    return {emit(ops::DepthwiseConvTranspose{}, x, filter), {x, filter}};
  });
}

Passes roi_align(const Layer& layer) {
  return forward_and_backward("backward", [=](Case& c) -> Forward {
    require_picture(layer);
    const Value x = c.activation(layer.channels);
    return {emit(ops::RoiAlign{}, x, c.regions(layer.regions)), {x}};
  });
}

Passes dice_ce(const Layer& layer) {
  return forward_and_backward("with_gradient", [=](Case& c) -> Forward {
    require(layer.channels > 1, "it takes at least two classes");
    const Value logits = c.activation(layer.channels);
    return {dice_ce_loss(logits, c.labels(layer.channels), Targets::classes(layer.channels), {}),
            {logits}};
  });
}

Passes focal_loss(const Layer& layer) {
  return forward_and_backward("backward", [=](Case& c) -> Forward {
    const Value logits = c.activation(layer.channels);
    return {emit(ops::FocalLoss{}, logits, c.maps(layer.channels, DType::f32)), {logits}};
  });
}

Passes star_loss(const Layer& layer) {
  const auto forward = [=](Case& c) -> Forward {
    require_square(layer);
    const int points = layer.channels;
    const std::vector factors{c.maps(points, c.dtype()), c.maps(points, c.dtype()),
                              c.maps(points, c.dtype())};
    const Value moments = emit(ops::MapMoments{}, factors[0], factors[1], factors[2],
                               c.input(TensorType::vector(points), 0, 1));
    return {emit(ops::LandmarkLoss{{}, layer.samples}, moments, c.landmarks(points, -1, 1)),
            factors};
  };
  return forward_and_backward("with_gradient", forward, /*keeps_y=*/true);
}

Passes adaptive_wing(const Layer& layer) {
  const auto forward = [=](Case& c) -> Forward {
    const Value maps = c.maps(layer.channels, c.dtype());
    return {emit(ops::AdaptiveWing{layer.samples}, maps, c.maps(layer.channels, c.dtype())),
            {maps}};
  };
  return forward_and_backward("with_gradient", forward, /*keeps_y=*/true);
}

Passes mark_foreground(const Layer& layer) {
  return forward_only([=](Case& c) {
    require_square(layer);
    return emit(ops::MarkForeground{c.dtype()}, c.maps(layer.channels, DType::f32));
  });
}

Passes point_maps(const Layer& layer) {
  return forward_only([=](Case& c) {
    require_square(layer);
    return emit(ops::PointMaps{c.crop_size()},
                c.landmarks(layer.channels, 0, float(c.crop_size())));
  });
}

Passes gamma(const Layer& /*layer*/) {
  return forward_only([](Case& c) {
    const Value image = c.planes();
    return emit(ops::AugmentIntensity{{kernels::Use::gamma, 1, 0}}, image,
                c.graph.constant(HostTensor::of<int64_t>({0})));
  });
}

Passes geodesic_maps(const Layer& layer) {
  return forward_only([=](Case& c) {
    require(layer.samples == 1, "it takes one sample");
    const Value image = c.planes();
    return emit(ops::Geodesic{{.axes = {2, 0, 1}}}, image, c.clicks());
  });
}

constexpr std::array<Kind, 21> kKinds{{{"conv", convolution},
                                       {"norm_activation", instance_norm<false>},
                                       {"norm_gelu", instance_norm<true>},
                                       {"batch_norm_relu", batch_norm<false>},
                                       {"batch_norm_add_relu", batch_norm<true>},
                                       {"layer_norm", layer_norm},
                                       {"group_norm_silu", group_norm_silu},
                                       {"window_attention", window_attention},
                                       {"attention", full_attention},
                                       {"max_pool", max_pool},
                                       {"spread_blocks", depth_to_space},
                                       {"depthwise_upsample", depthwise_conv_transpose},
                                       {"roi_align", roi_align},
                                       {"dice_entropy", dice_ce},
                                       {"focal_loss", focal_loss},
                                       {"star_loss", star_loss},
                                       {"adaptive_wing", adaptive_wing},
                                       {"mark_foreground", mark_foreground},
                                       {"point_maps", point_maps},
                                       {"gamma", gamma},
                                       {"geodesic_maps", geodesic_maps}}};

}  // namespace

std::span<const Kind> kinds() { return kKinds; }

}  // namespace ingot::bench
