#include "layers/cbam.h"

#include "engine/ops/attention/gates.h"
#include "layers/blocks.h"

namespace ingot {

Value cbam(const Scope& scope, Value x) {
  const int channels = x.type().channels();
  const auto options = [](int outputs, int side = 1) {
    return ConvOptions{.channels = outputs,
                       .kernel = {1, side, side},
                       .uniform_init = true,
                       .planar = true,
                       .bias = false};
  };
  const auto mlp = [&, layers = scope / "channel_attention" / "fc"](Value pooled) {
    return linear(layers / 2, relu(linear(layers / 0, pooled, options(channels / kCbamReduction))),
                  options(channels));
  };
  const Value from_max = mlp(emit(ops::GlobalMaxPool{}, x));
  const Value from_mean = mlp(emit(ops::GlobalAvgPool{}, x));
  const Value gated = emit(ops::Gate{}, x, emit(ops::Add{}, from_max, from_mean));
  return emit(
      ops::Gate{}, gated,
      conv(scope / "spatial_attention" / "conv", emit(ops::ChannelPool{}, gated), options(1, 7)));
}

}  // namespace ingot
