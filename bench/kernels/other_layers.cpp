// The kinds of layer that ingot/kernel.h does not cover, for which only Ingot's kernels are timed.
#include "bench/kernels/workloads.h"
#include "engine/ops/attention/full_attention.h"
#include "engine/ops/augment/patches.h"
#include "engine/ops/conv/depthwise.h"
#include "engine/ops/detection/objects.h"
#include "engine/ops/landmarks/adaptive_wing.h"
#include "engine/ops/norm/batch_norm.h"
#include "engine/ops/pooling/pooling.h"

namespace ingot::bench {
namespace {

struct Pass {
  std::string name;
  std::function<void(Case&)> build;
};

using Passes = std::vector<Pass>;

struct Forward {
  Value y;
  std::vector<Value> wanted;  // the inputs whose gradients a network takes
};

Passes forward_only(const std::function<Value(Case&)>& forward) {
  return {{"forward", [=](Case& c) { c.output(forward(c)); }}};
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

Passes batch_norm_add_relu(const Layer& layer) {
  const auto forward = [=](Case& c) -> Forward {
    const Value x = c.activation(layer.channels);
    const Value weight = c.vector(layer.channels);
    const Value running = c.vector(layer.channels);
    const Value statistics = emit_list(ops::BatchStatistics{1e-5F, 0},
                                       std::array{running, running, emit(ops::BatchMoments{}, x)});
    return {
        emit(ops::BatchNorm{0, false}, x, statistics, weight, weight, c.activation(layer.channels)),
        {x}};
  };
  return forward_and_backward("with_gradient", forward, /*keeps_y=*/true);
}

Passes full_attention(const Layer& layer) {
  return forward_and_backward("backward", [=](Case& c) -> Forward {
    constexpr int64_t kMaxVoxels = 4096;  // it stores a score for every pair
    require(volume(layer.size) <= kMaxVoxels, "it takes at most {} voxels", kMaxVoxels);
    const Value qkv = c.activation(3 * layer.channels);
    return {ops::full_attention(qkv, layer.heads), {qkv}};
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
    const std::vector factors{c.elongated_maps(points), c.maps(points, c.dtype()),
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

struct Kind {
  std::string_view name;
  Passes (*passes)(const Layer&);
};

constexpr std::array<Kind, 14> kKinds{{{"batch_norm_add_relu", batch_norm_add_relu},
                                       {"attention", full_attention},
                                       {"max_pool", max_pool},
                                       {"depth_to_space", depth_to_space},
                                       {"depthwise_conv_transpose", depthwise_conv_transpose},
                                       {"roi_align", roi_align},
                                       {"dice_ce_loss", dice_ce},
                                       {"focal_loss", focal_loss},
                                       {"star_loss", star_loss},
                                       {"adaptive_wing", adaptive_wing},
                                       {"mark_foreground", mark_foreground},
                                       {"point_maps", point_maps},
                                       {"gamma", gamma},
                                       {"geodesic_maps", geodesic_maps}}};

}  // namespace

std::vector<std::string_view> other_kinds() {
  std::vector<std::string_view> names;
  std::ranges::transform(kKinds, std::back_inserter(names), &Kind::name);
  return names;
}

Workloads other_layer(std::string_view kind, const Layer& layer) {
  Workloads all;
  for (const Pass& pass : std::ranges::find(kKinds, kind, &Kind::name)->passes(layer)) {
    Workload& workload = all.emplace_back(
        Workload{.name = fmt::format("{}/{}/{}", kind, pass.name,
                                     shape_name(layer.samples, layer.channels, layer.size)),
                 .description = {{"layer", kind},
                                 {"pass", pass.name},
                                 {"batch", layer.samples},
                                 {"size", layer.size},
                                 {"channels", layer.channels}},
                 .build = [layer, pass](Runtime& runtime) {
                   return Case(runtime, layer.samples, layer.size, pass.build);
                 }});
    if (kind != "roi_align" && kind != "attention") continue;
    const auto [key, value] =
        kind == "attention" ? std::pair{"heads", layer.heads} : std::pair{"regions", layer.regions};
    workload.name += fmt::format("/{}{}", key, value);
    workload.description[key] = value;
  }
  return all;
}

}  // namespace ingot::bench
