#include "models/unet/network.h"

#include "layers/blocks.h"

namespace ingot::unet {
namespace {

constexpr float kSlope = 0.01F;
constexpr Index3 kOnes{1, 1, 1};

Value unit(const Scope& s, Value x, const Stage& stage, const Index3& stride) {
  x = conv(s / "conv", x, {stage.features, stage.kernel, stride, kSlope});
  return leaky_relu(instance_norm(s / "norm", x), kSlope);
}

Value two_units(const Scope& s, Value x, const Stage& stage, const Index3& stride) {
  return unit(s / "convs" / 1, unit(s / "convs" / 0, x, stage, stride), stage, kOnes);
}

}  // namespace

std::vector<Value> network(const Scope& scope, Value image, std::span<const Stage> stages,
                           int outputs) {
  const int count = int(stages.size());
  std::vector<Value> skips;
  Value x = image;
  for (int s = 0; s < count; ++s) {
    x = two_units(scope / "encoder.stages" / s / 0, x, stages[s], stages[s].stride);
    skips.push_back(x);
  }

  const Scope decoder = scope / "decoder";
  std::vector<Value> heads(count - 1);
  for (int i = 0, s = count - 2; s >= 0; ++i, --s) {
    x = conv_transpose(
        decoder / "transpconvs" / i, x,
        {.channels = stages[s].features, .stride = stages[s + 1].stride, .init_slope = kSlope});
    x = two_units(decoder / "stages" / i, concatenate(x, skips[s]), stages[s], kOnes);
    heads[s] = conv(decoder / "seg_layers" / i, x, {.channels = outputs, .init_slope = kSlope});
  }
  return heads;
}

}  // namespace ingot::unet
