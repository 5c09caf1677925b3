#include "models/phtrans/network.h"

#include <numeric>

#include "engine/error.h"
#include "engine/ops/elementwise/elementwise.h"
#include "kernels/attention/window_attention.h"
#include "layers/swin.h"

namespace ingot::phtrans {
namespace {

constexpr int kMaxSide = 512;
constexpr size_t kMaxStages = 8;

Index3 triple(const Settings& settings, const std::string& key, int highest) {
  const std::vector<int> values = settings[key].integers(1, highest);
  if (values.size() != 3) settings[key].reject("three numbers, for z, y and x");
  return {values[0], values[1], values[2]};
}

std::vector<Index3> triples(const Settings& settings, const std::string& key,
                            const std::array<int, 2>& allowed) {
  const auto is_allowed = [&](const Json& value) {
    return value == allowed[0] || value == allowed[1];
  };
  const auto is_triple = [&](const Json& item) {
    return item.is_array() && item.size() == 3 && std::ranges::all_of(item, is_allowed);
  };
  const Json& list = settings[key].value;
  if (!list.is_array() || !std::ranges::all_of(list, is_triple))
    settings[key].reject(
        fmt::format("a list of lists of three numbers, each {} or {}", allowed[0], allowed[1]));
  return list.get<std::vector<Index3>>();
}

void check_size(const Settings& settings, const Index3& size, const Index3& multiple) {
  if (std::ranges::max(multiple) > kMaxSide)
    settings["network.window"].reject(
        fmt::format("smaller, since with the strides it needs a side of over {}", kMaxSide));
  Index3 below;
  Index3 above;
  for (int a = 0; a < 3; ++a) {
    below[a] = std::max(size[a] / multiple[a], 1) * multiple[a];
    above[a] = std::min(round_up(size[a], multiple[a]), kMaxSide / multiple[a] * multiple[a]);
  }
  if (above == size) return;
  settings["network.size"].reject(
      fmt::format("a multiple of [{}], so that the windows fit every stage. The nearest {} [{}]{}",
                  fmt::join(multiple, ", "), below == above ? "is" : "are", fmt::join(below, ", "),
                  below == above ? "" : fmt::format(" and [{}]", fmt::join(above, ", "))));
}

std::vector<Stage> convolution_stages(const Settings& settings) {
  std::vector<Index3> strides = triples(settings, "network.strides", {1, 2});
  if (strides.empty() || strides.size() >= kMaxStages)
    settings["network.strides"].reject(fmt::format("from 1 to {} strides", kMaxStages - 1));
  strides.insert(strides.begin(), {1, 1, 1});
  const std::vector<Index3> kernels = triples(settings, "network.kernels", {1, 3});
  if (kernels.size() < strides.size())
    settings["network.kernels"].reject(
        fmt::format("one for each of the {} stages", strides.size()));

  int64_t channels = settings["network.features"].integer(1, 1024);
  const int64_t growth = settings["network.growth"].integer(1, 4);
  const int64_t max_channels = settings["network.most_features"].integer(1, 2048);
  Index3 size = triple(settings, "network.size", kMaxSide);
  std::vector<Stage> stages;
  for (size_t s = 0; s < strides.size(); ++s, channels *= growth) {
    for (int a = 0; a < 3; ++a) size[a] /= strides[s][a];
    stages.push_back({int(std::min(channels, max_channels)), size, strides[s], kernels[s]});
  }
  return stages;
}

// As in upstream, the drop-path rate ramps over all of `depths`, even entries that have no stage.
void add_swin_blocks(std::span<Stage> stages, const Settings& settings) {
  const std::vector<int> depths = settings["network.depths"].integers(1, 32);
  const std::vector<int> heads = settings["network.heads"].integers(1, 64);
  const double last_rate = settings["network.drop_path"].number(0, 0.99);
  const int last_block = std::max(std::reduce(depths.begin(), depths.end()) - 1, 1);
  const std::string each =
      fmt::format("one for each of the {} stages with Swin blocks", stages.size());
  if (depths.size() < stages.size()) settings["network.depths"].reject(each);
  if (heads.size() < stages.size()) settings["network.heads"].reject(each);
  for (int s = 0, block = 0; s < std::ssize(stages); ++s) {
    Stage& stage = stages[s];
    if (stage.channels % std::lcm(heads[s], kernels::kChannelPack) != 0) {
      refuse(
          "a stage with Swin blocks has {} channels, which is not a multiple of 8 and of its {} "
          "heads. Change network.features, network.most_features or network.heads",
          stage.channels, heads[s]);
    }
    stage.heads = heads[s];
    for (int i = 0; i < depths[s]; ++i)
      stage.drop_paths.push_back(float(last_rate * block++ / last_block));
  }
}

constexpr float kInitSlope = 0.02F;

ConvOptions unbiased(int channels, const Index3& stride = {1, 1, 1}) {
  return {.channels = channels, .stride = stride, .init_slope = kInitSlope, .bias = false};
}

struct HybridUnet {
  const Architecture& shape;
  Dropouts dropouts;

  Value transform(const Scope& scope, Value x, const Stage& stage) {
    for (int i = 0; i < std::ssize(stage.drop_paths); ++i) {
      x = swin_block(scope / i, x,
                     {.window = shape.window,
                      .shifted = i % 2 == 1,
                      .heads = stage.heads,
                      .hidden_channels = int(stage.channels * shape.mlp_ratio),
                      .qkv_bias = shape.qkv_bias,
                      .scale = shape.qk_scale,
                      .drop_path = stage.drop_paths[i],
                      .dropout = shape.dropout},
                     dropouts);
    }
    return x;
  }

  Value both_paths(const Scope& scope, Value input, Value skip, const Stage& stage) {
    const bool sums = skip && !stage.drop_paths.empty();
    const Value tokens =
        transform(scope / "swin_blocks", sums ? emit(ops::Add{}, input, skip) : input, stage);
    Value x = skip ? concatenate(input, skip) : input;
    for (int i = 0; i < shape.convolutions; ++i) {
      const Scope block = scope / "conv_blocks" / i;
      x = conv(block / "conv", x,
               {.channels = stage.channels, .kernel = stage.kernel, .init_slope = kInitSlope});
      x = instance_norm_gelu(block / "instnorm", x, dropouts.next(shape.channel_dropout),
                             i + 1 == shape.convolutions ? tokens : Value{});
    }
    return x;
  }

  std::vector<Value> heads(const Scope& scope, Value x, int classes) {
    const std::vector<Stage>& stages = shape.stages;
    const int deepest = int(stages.size()) - 1;
    std::vector<Value> skips;
    for (int s = 0; s <= deepest; ++s) {
      const Scope layer = scope / "down_layers" / s;
      if (s == 0) {
        x = conv(layer / "frist_conv", x,
                 {.channels = stages[s].channels, .init_slope = kInitSlope});
      } else {
        x = patch_conv(layer / "down_or_upsample" / 0, x,
                       unbiased(stages[s].channels, stages[s].stride));
        x = instance_norm(layer / "down_or_upsample" / 1, x);
      }
      skips.push_back(x = both_paths(layer, x, {}, stages[s]));
    }

    std::vector<Value> logits(deepest);
    for (int s = deepest - 1; s >= 0; --s) {
      const Scope layer = scope / "up_layers" / (deepest - 1 - s);
      x = conv_transpose(layer / "down_or_upsample" / 0, x,
                         unbiased(stages[s].channels, stages[s + 1].stride));
      x = both_paths(layer, instance_norm(layer / "down_or_upsample" / 1, x), skips[s], stages[s]);
      logits[s] = conv(scope / "seg_outputs" / s / "proj", x, unbiased(classes));
    }
    return logits;
  }
};

}  // namespace

Architecture::Architecture(const Settings& settings)
    : stages(convolution_stages(settings)),
      window(triple(settings, "network.window", 64)),
      convolutions(settings["network.convolutions_per_stage"].integer(1, 8)),
      mlp_ratio(settings["network.mlp_ratio"].number(0.125, 16)),
      qkv_bias(settings["network.qkv_bias"].flag()),
      channel_dropout(float(settings["network.channel_dropout"].number(0, 0.99))),
      dropout(float(settings["network.dropout"].number(0, 0.99))),
      deep_supervision(settings["network.deep_supervision"].flag()) {
  if (!settings["network.qk_scale"].is_auto())
    qk_scale = float(settings["network.qk_scale"].number(1e-6, 1e3));
  if (volume(window) > kernels::Windows::kMaxTokens)
    settings["network.window"].reject(
        fmt::format("at most {} voxels", kernels::Windows::kMaxTokens));
  const auto plain = size_t(settings["network.convolution_only_stages"].integer(0, kMaxStages));
  add_swin_blocks(std::span(stages).subspan(std::min(plain, stages.size())), settings);

  Index3 multiple = plain < stages.size() ? window : Index3{1, 1, 1};
  for (const Stage& stage : stages) {
    for (int a = 0; a < 3; ++a) multiple[a] *= stage.stride[a];
  }
  check_size(settings, size(), multiple);
}

std::vector<Value> network(const Scope& scope, Value image, const Architecture& architecture,
                           int classes, Value key) {
  return HybridUnet{architecture, {key}}.heads(scope, image, classes);
}

NamedTensors with_buffers(NamedTensors weights, const Architecture& architecture) {
  const size_t deepest = architecture.stages.size() - 1;
  for (size_t s = 0; s <= deepest; ++s) {
    const Stage& stage = architecture.stages[s];
    for (size_t i = 0; i < stage.drop_paths.size(); ++i) {
      const NamedTensors buffers = swin_buffers(stage.size, architecture.window, i % 2 == 1);
      weights.merge(with_prefix(buffers, fmt::format("down_layers.{}.swin_blocks.{}.", s, i)));
      if (s < deepest)
        weights.merge(
            with_prefix(buffers, fmt::format("up_layers.{}.swin_blocks.{}.", deepest - 1 - s, i)));
    }
  }
  return weights;
}

NamedTensors without_buffers(NamedTensors weights) {
  std::erase_if(weights, [](const auto& entry) { return is_swin_buffer(entry.first); });
  return weights;
}

}  // namespace ingot::phtrans
