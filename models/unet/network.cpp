#include "models/unet/network.h"

#include "layers/blocks.h"

namespace ingot::unet {
namespace {

constexpr float kSlope = 0.01F;
constexpr Index3 kOnes{1, 1, 1};

ConvOptions convolution(const Plan& plan, int channels, const Index3& kernel,
                        const Index3& stride) {
  return {.channels = channels,
          .kernel = kernel,
          .stride = stride,
          .init_slope = kSlope,
          .planar = plan.preprocessing.planar};
}

Value conv_norm(const Scope& s, Value x, const ConvOptions& options) {
  return instance_norm(s / "norm", conv(s / "conv", x, options));
}

// Only the first convolution has the stride.
Value stacked_convs(const Scope& s, Value x, ConvOptions options, int count) {
  for (int i = 0; i < count; ++i, options.stride = kOnes)
    x = leaky_relu(conv_norm(s / "convs" / i, x, options), kSlope);
  return x;
}

// The basic block of ResNet-D, whose skip connection pools before it projects.
Value residual_block(const Scope& s, Value x, ConvOptions options) {
  Value y = leaky_relu(conv_norm(s / "conv1", x, options), kSlope);
  const Index3 stride = std::exchange(options.stride, kOnes);
  y = conv(s / "conv2.conv", y, options);
  if (stride != kOnes) x = avg_pool(x, stride);
  if (x.type().channels() != options.channels) {
    options.kernel = kOnes;
    options.bias = false;
    x = conv_norm(s / "skip" / int(stride != kOnes), x, options);
  }
  return residual_instance_norm(s / "conv2.norm", y, x, kSlope);
}

// Returns the output of each stage.
std::vector<Value> encoder(const Scope& scope, Value x, const Plan& plan) {
  std::vector<Value> outputs;
  for (const Stage& stage : plan.stages) {
    const Scope s = scope / "stages" / int(outputs.size());
    ConvOptions options = convolution(plan, stage.features, stage.kernel, stage.stride);
    if (plan.residual) {
      if (outputs.empty()) x = stacked_convs(scope / "stem", x, options, 1);
      for (int i = 0; i < stage.blocks; ++i, options.stride = kOnes)
        x = residual_block(s / "blocks" / i, x, options);
    } else {
      x = stacked_convs(s / 0, x, options, stage.blocks);
    }
    outputs.push_back(x);
  }
  return outputs;
}

}  // namespace

std::vector<Value> network(const Scope& scope, Value image, const Plan& plan, int outputs) {
  const std::vector<Value> skips = encoder(scope / "encoder", image, plan);
  const Scope decoder = scope / "decoder";
  std::vector<Value> heads(skips.size() - 1);
  Value x = skips.back();
  for (int i = 0, s = int(heads.size()) - 1; s >= 0; ++i, --s) {
    const Stage& stage = plan.stages[s];
    x = conv_transpose(decoder / "transpconvs" / i, x,
                       convolution(plan, stage.features, kOnes, plan.stages[s + 1].stride));
    x = stacked_convs(decoder / "stages" / i, concatenate(x, skips[s]),
                      convolution(plan, stage.features, stage.kernel, kOnes), stage.decoder_convs);
    heads[s] = conv(decoder / "seg_layers" / i, x, convolution(plan, outputs, kOnes, kOnes));
  }
  return heads;
}

}  // namespace ingot::unet
