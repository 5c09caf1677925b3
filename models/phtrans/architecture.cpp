#include "models/phtrans/architecture.h"

#include <numeric>

#include "engine/error.h"
#include "kernels/attention/window_attention.h"

namespace ingot::phtrans {
namespace {

constexpr int kLongestSide = 512;
constexpr size_t kMaxStages = 8;

Index3 triple(const Settings& settings, const std::string& key, int highest) {
  const std::vector<int> values = settings.integers(key, 1, highest);
  if (values.size() != 3) settings.reject(key, "three numbers, for z, y and x");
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
  const Json& list = settings.raw(key);
  if (!list.is_array() || !std::ranges::all_of(list, is_triple))
    settings.reject(key, fmt::format("a list of lists of three numbers, each {} or {}", allowed[0],
                                     allowed[1]));
  return list.get<std::vector<Index3>>();
}

void check_size(const Settings& settings, const Index3& size, const Index3& multiple) {
  if (std::ranges::max(multiple) > kLongestSide)
    settings.reject(
        "network.window",
        fmt::format("smaller, since with the strides it needs a side of over {}", kLongestSide));
  Index3 below;
  Index3 above;
  for (int a = 0; a < 3; ++a) {
    below[a] = std::max(size[a] / multiple[a], 1) * multiple[a];
    above[a] = std::min(round_up(size[a], multiple[a]), kLongestSide / multiple[a] * multiple[a]);
  }
  if (above == size) return;
  settings.reject(
      "network.size",
      fmt::format("a multiple of [{}], so that the windows fit every stage. The nearest {} [{}]{}",
                  fmt::join(multiple, ", "), below == above ? "is" : "are", fmt::join(below, ", "),
                  below == above ? "" : fmt::format(" and [{}]", fmt::join(above, ", "))));
}

std::vector<Stage> convolution_stages(const Settings& settings) {
  std::vector<Index3> strides = triples(settings, "network.strides", {1, 2});
  if (strides.empty() || strides.size() >= kMaxStages)
    settings.reject("network.strides", fmt::format("from 1 to {} strides", kMaxStages - 1));
  strides.insert(strides.begin(), {1, 1, 1});
  const std::vector<Index3> kernels = triples(settings, "network.kernels", {1, 3});
  if (kernels.size() < strides.size())
    settings.reject("network.kernels",
                    fmt::format("one for each of the {} stages", strides.size()));

  int64_t channels = settings.integer("network.features", 1, 1024);
  const int64_t growth = settings.integer("network.growth", 1, 4);
  const int64_t most = settings.integer("network.most_features", 1, 2048);
  Index3 size = triple(settings, "network.size", kLongestSide);
  std::vector<Stage> stages;
  for (size_t s = 0; s < strides.size(); ++s, channels *= growth) {
    for (int a = 0; a < 3; ++a) size[a] /= strides[s][a];
    stages.push_back({int(std::min(channels, most)), size, strides[s], kernels[s]});
  }
  return stages;
}

// As upstream's, the ramp of drop rates runs over all of `depths`, even the entries with no stage.
void add_swin_blocks(std::span<Stage> stages, const Settings& settings) {
  const std::vector<int> depths = settings.integers("network.depths", 1, 32);
  const std::vector<int> heads = settings.integers("network.heads", 1, 64);
  const double last_rate = settings.number("network.drop_path", 0, 0.99);
  const int last_block = std::max(std::reduce(depths.begin(), depths.end()) - 1, 1);
  const std::string each =
      fmt::format("one for each of the {} stages with Swin blocks", stages.size());
  if (depths.size() < stages.size()) settings.reject("network.depths", each);
  if (heads.size() < stages.size()) settings.reject("network.heads", each);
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

}  // namespace

Architecture::Architecture(const Settings& settings)
    : stages(convolution_stages(settings)),
      window(triple(settings, "network.window", 64)),
      convolutions(int(settings.integer("network.convolutions_per_stage", 1, 8))),
      mlp_ratio(settings.number("network.mlp_ratio", 0.125, 16)),
      qkv_bias(settings.flag("network.qkv_bias")),
      channel_dropout(float(settings.number("network.channel_dropout", 0, 0.99))),
      dropout(float(settings.number("network.dropout", 0, 0.99))),
      deep_supervision(settings.flag("network.deep_supervision")) {
  if (!settings.is_auto("network.qk_scale"))
    qk_scale = float(settings.number("network.qk_scale", 1e-6, 1e3));
  if (volume(window) > kernels::Windows::kMaxTokens)
    settings.reject("network.window",
                    fmt::format("at most {} voxels", kernels::Windows::kMaxTokens));
  const auto plain = size_t(settings.integer("network.convolution_only_stages", 0, kMaxStages));
  add_swin_blocks(std::span(stages).subspan(std::min(plain, stages.size())), settings);

  Index3 multiple = plain < stages.size() ? window : Index3{1, 1, 1};
  for (const Stage& stage : stages) {
    for (int a = 0; a < 3; ++a) multiple[a] *= stage.stride[a];
  }
  check_size(settings, size(), multiple);
}

}  // namespace ingot::phtrans
