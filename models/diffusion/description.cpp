#include "models/diffusion/description.h"

#include "kernels/core/pack.h"
#include "layers/cbam.h"
#include "models/builtin_settings.h"

namespace ingot::diffusion {
namespace {

constexpr int kPublishedSize = 256;
constexpr int kMaxLevels = 6;
constexpr int kMaxTokens = 1 << 14;  // attention's memory grows with their square

Architecture architecture_from(const Settings& settings) {
  const Architecture a{kPublishedSize,
                       int(settings.integer("network.width", kernels::kChannelPack, 512)),
                       settings.integers("network.multipliers", 1, 16),
                       int(settings.integer("network.blocks", 1, 8)),
                       int(settings.integer("network.heads", 1, 64)),
                       int(settings.integer("network.groups", 1, 512)),
                       settings.flag("network.cbam")};
  if (a.width % kernels::kChannelPack != 0 || (a.cbam && a.width < kCbamReduction))
    settings.reject("network.width", "a multiple of 8, and with network.cbam at least 16");
  if (a.multipliers.empty() || a.multipliers.size() > kMaxLevels || a.multipliers[0] != 1)
    settings.reject("network.multipliers", fmt::format("1 and up to {} more", kMaxLevels - 1));
  if (a.width % a.groups != 0)
    settings.reject("network.groups", fmt::format("a divisor of the width, {}", a.width));
  if (const int deepest = a.width * a.multipliers.back();
      deepest % (a.heads * kernels::kChannelPack) != 0)
    settings.reject("network.heads",
                    fmt::format("a divisor of {}", deepest / kernels::kChannelPack));
  return a;
}

}  // namespace

Description::Description(const Settings& settings)
    : architecture(architecture_from(settings)), schedule(settings) {
  resize(settings, "network.size");
}

void Description::resize(const Settings& settings, const std::string& key) {
  const int unit = 1 << (architecture.multipliers.size() - 1);
  const int largest = std::min(kLargestSize, unit * int(std::sqrt(kMaxTokens)));
  int& size = architecture.size;
  if (!settings.is_auto(key)) size = int(settings.integer(key, 1, 1 << 20));
  if (size % unit != 0 || size > largest)
    settings.reject(key, fmt::format("a multiple of {} up to {}, for this network", unit, largest));
}

Description Description::of(const ModelFile& model) {
  return with_model_context(model, [&] {
    const Json& tree = model.description;
    Description result(described_settings(Description(builtin_recipe(kRecipe)).design(), tree));
    tree.at("held_out").get_to(result.held_out);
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
  tree["held_out"] = held_out;
  if (!lines_are_for.empty()) tree["lines_are_for"] = lines_are_for;
  if (shrinks_pictures) tree["shrinks_pictures"] = true;
  return tree;
}

ModelFile model_of(NamedTensors parameters, const Description& description) {
  parameters.merge(description.schedule.buffers());
  return {std::move(parameters), description.to_json()};
}

NamedTensors parameters_of(const ModelFile& model) {
  NamedTensors parameters = model.weights;
  for (const char* buffer : NoiseSchedule::kBuffers) parameters.erase(buffer);
  return parameters;
}

}  // namespace ingot::diffusion
