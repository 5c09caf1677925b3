#include "models/phtrans/network.h"

#include "engine/ops/elementwise/elementwise.h"
#include "layers/swin.h"

namespace ingot::phtrans {
namespace {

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
