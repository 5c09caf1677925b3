#include "models/diffusion/network.h"

#include "engine/ops/attention/full_attention.h"
#include "engine/ops/attention/gates.h"
#include "engine/ops/diffusion/sampler.h"
#include "engine/ops/elementwise/dropout.h"
#include "engine/ops/pooling/pooling.h"
#include "layers/cbam.h"

namespace ingot::diffusion {
namespace {

ConvOptions layer_of(int channels, int side = 1) {
  return {.channels = channels, .kernel = {1, side, side}, .uniform_init = true, .planar = true};
}

Value silu(Value x) { return emit(ops::Silu{}, x); }

// After the SiLU that every block starts with.
Value time_embedding(const Scope& scope, Value moves, DType dtype, int width) {
  const Value features = emit(ops::TimestepEmbedding{dtype, width}, moves);
  const Value hidden = silu(linear(scope / 0, features, layer_of(4 * width)));
  return silu(linear(scope / 2, hidden, layer_of(4 * width)));
}

struct Blocks {
  Denoiser& network;
  Value time;

  GroupNormOptions norm(bool activated = true) const {
    return {network.architecture.groups, activated};
  }

  Value residual(const Scope& scope, Value x, int channels, bool gated = false) const {
    const Value shift = linear(scope / "time_emb" / 1, time, layer_of(channels));
    Value h = conv(scope / "conv1" / 2, group_norm(scope / "conv1" / 0, x, norm()),
                   layer_of(channels, 3));
    h = gated
            ? group_norm(scope / "conv2" / 0,
                         cbam(scope / "attention" / 0, emit(ops::AddToVoxels{}, h, shift)), norm())
            : group_norm(scope / "conv2" / 0, h, norm(), shift);
    if (const Dropout drop = network.dropouts.next(network.dropout); drop.key)
      h = emit(ops::Dropout{{drop.probability, drop.layer}}, h, drop.key);
    h = conv(scope / "conv2" / 3, h, layer_of(channels, 3));
    if (x.type().channels() == channels) return add_convolved(x, std::array{h});
    return add_convolved({}, std::array{h, conv(scope / "skip_connection", x, layer_of(channels))});
  }

  // Upstream's has no output projection.
  Value attention(const Scope& scope, Value x) const {
    const Value qkv = linear(scope / 1, group_norm(scope / 0, x, norm(/*activated=*/false)),
                             layer_of(3 * x.type().channels()), /*axes=*/3);
    return emit(ops::Add{}, ops::full_attention(qkv, network.architecture.heads), x);
  }
};

}  // namespace

Denoiser::Outputs Denoiser::operator()(Value input, Value moves) {
  const Scope root = scope / "denoise_fn";
  const int width = architecture.width;
  const auto levels = int(architecture.multipliers.size());
  const Blocks blocks{*this,
                      time_embedding(root / "time_embedding", moves, input.type().dtype, width)};

  Value h = conv(root / "input" / 0, input, layer_of(width));
  std::vector<Value> skips;
  for (int level = 0; level < levels; ++level) {
    if (level > 0) h = skips.emplace_back(emit(ops::SumPool{0.25F}, h));
    for (int i = 0; i < architecture.blocks; ++i) {
      h = skips.emplace_back(blocks.residual(root / "encoder_block" / int(skips.size()), h,
                                             width * architecture.multipliers[level]));
    }
  }

  h = blocks.residual(root / "bottom_block" / 0, h, h.type().channels());
  h = blocks.attention(root / "bottom_block" / 1 / "attention", h);
  const Value bottom = h = blocks.residual(root / "bottom_block" / 2, h, h.type().channels());

  auto skip = skips.rbegin();
  for (int level = levels - 1; level >= 0; --level) {
    const int channels = width * architecture.multipliers[level];
    for (int i = 0; i < architecture.blocks + (level > 0 ? 1 : 0); ++i, ++skip) {
      const Scope block = root / "decoder_block" / int(skip - skips.rbegin());
      const Value joined = concatenate(h, *skip);
      h = i < architecture.blocks
              ? blocks.residual(block, joined, channels, architecture.cbam)
              : emit(ops::UpsampleNearest{}, blocks.residual(block / 0, joined, channels));
    }
  }
  return {bottom, conv(root / "output" / 2, group_norm(root / "output" / 0, h, blocks.norm()),
                       layer_of(kernels::kColours))};
}

}  // namespace ingot::diffusion
