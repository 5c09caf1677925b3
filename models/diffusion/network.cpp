#include "models/diffusion/network.h"

#include "engine/ops/attention/full_attention.h"
#include "engine/ops/attention/gates.h"
#include "engine/ops/diffusion/sampler.h"
#include "engine/ops/elementwise/dropout.h"
#include "engine/ops/pooling/pooling.h"
#include "kernels/core/pack.h"
#include "layers/cbam.h"
#include "models/recipes.h"

namespace ingot::diffusion {
namespace {

constexpr int kPublishedSize = 256;
constexpr int kMaxLevels = 6;
constexpr int kMaxTokens = 1 << 14;  // attention's memory grows with their square

Architecture architecture_from(const Settings& settings) {
  const Architecture a{kPublishedSize,
                       settings["network.width"].integer(kernels::kChannelPack, 512),
                       settings["network.multipliers"].integers(1, 16),
                       settings["network.blocks"].integer(1, 8),
                       settings["network.heads"].integer(1, 64),
                       settings["network.groups"].integer(1, 512),
                       settings["network.cbam"].flag()};
  if (a.width % kernels::kChannelPack != 0 || (a.cbam && a.width < kCbamReduction))
    settings["network.width"].reject("a multiple of 8, and with network.cbam at least 16");
  if (a.multipliers.empty() || a.multipliers.size() > kMaxLevels || a.multipliers[0] != 1)
    settings["network.multipliers"].reject(fmt::format("1 and up to {} more", kMaxLevels - 1));
  if (a.width % a.groups != 0)
    settings["network.groups"].reject(fmt::format("a divisor of the width, {}", a.width));
  if (const int deepest = a.width * a.multipliers.back();
      deepest % (a.heads * kernels::kChannelPack) != 0)
    settings["network.heads"].reject(
        fmt::format("a divisor of {}", deepest / kernels::kChannelPack));
  return a;
}

ConvOptions layer_of(int channels, int side = 1) {
  return {.channels = channels, .kernel = {1, side, side}, .uniform_init = true, .planar = true};
}

Value silu(Value x) { return emit(ops::Silu{}, x); }

// Returns the embedding after a SiLU, which upstream applies again at the start of every block.
Value time_embedding(const Scope& scope, Value coefficients, DType dtype, int width) {
  const Value features = emit(ops::TimestepEmbedding{dtype, width}, coefficients);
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

  // Upstream's attention has no output projection.
  Value attention(const Scope& scope, Value x) const {
    const Value qkv = linear(scope / 1, group_norm(scope / 0, x, norm(/*activated=*/false)),
                             layer_of(3 * x.type().channels()), /*axes=*/3);
    return emit(ops::Add{}, ops::full_attention(qkv, network.architecture.heads), x);
  }
};

}  // namespace

Description::Description(const Settings& settings)
    : architecture(architecture_from(settings)), schedule(settings) {
  resize(settings["network.size"]);
}

void Description::resize(const Setting& setting) {
  const int unit = 1 << (architecture.multipliers.size() - 1);
  const int largest = std::min(kLargestSize, unit * int(std::sqrt(kMaxTokens)));
  int& size = architecture.size;
  size = setting.optional_integer(1, 1 << 20).value_or(size);
  if (size % unit != 0 || size > largest)
    setting.reject(fmt::format("a multiple of {} up to {}, for this network", unit, largest));
}

Description Description::of(const ModelFile& model) {
  return with_model_context(model, [&] {
    const Json& tree = model.description;
    Description result(described_settings(Description(builtin_recipe(kRecipe)).design(), tree));

    result.lines_are_for = tree.value("lines_are_for", "");
    result.shrinks_pictures = tree.value("shrinks_pictures", false);
    return result;
  });
}

Json Description::design() const {
  const auto& [size, width, multipliers, blocks, heads, groups, cbam] = architecture;
  return {{"network",
           {{"size", size},
            {"width", width},
            {"multipliers", multipliers},
            {"blocks", blocks},
            {"heads", heads},
            {"groups", groups},
            {"cbam", cbam}}},
          {"noise", schedule.to_json()}};
}

Json Description::to_json() const {
  Json tree = design();

  if (!lines_are_for.empty()) tree["lines_are_for"] = lines_are_for;
  if (shrinks_pictures) tree["shrinks_pictures"] = true;
  return tree;
}

NamedTensors parameters_of(const ModelFile& model) {
  NamedTensors parameters = model.weights;
  for (const char* buffer : NoiseSchedule::kBuffers) parameters.erase(buffer);
  return parameters;
}

Denoiser::Outputs Denoiser::operator()(Value input, Value coefficients) {
  const Scope root = scope / "denoise_fn";
  const int width = architecture.width;
  const auto levels = int(architecture.multipliers.size());
  const Blocks blocks{
      *this, time_embedding(root / "time_embedding", coefficients, input.type().dtype, width)};

  Value h = conv(root / "input" / 0, input, layer_of(width));
  std::vector<Value> skips;
  for (int level = 0; level < levels; ++level) {
    if (level > 0) h = skips.emplace_back(avg_pool(h, ops::kPlanarBlock));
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
