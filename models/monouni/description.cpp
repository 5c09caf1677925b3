#include "models/monouni/description.h"

#include "engine/error.h"
#include "io/text.h"
#include "kernels/detection/peaks.h"
#include "models/builtin_settings.h"
#include "models/model.h"

namespace ingot::monouni {
namespace {

constexpr int kCoarsestStride = 32;

bool is_one_word(const Json& name) {
  return name.is_string() && !name.get<std::string>().empty() &&
         std::ranges::all_of(name.get<std::string>(), [](unsigned char c) {
           return c >= 0x80 || std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.';
         });
}

// Until the data is known, `auto` stands for the published values.
kernels::DepthBins bins_from(const Settings& settings) {
  const std::vector<double> nearest = settings.numbers("depth.nearest", 0, 1e4);
  const std::vector<double> farthest = settings.numbers("depth.farthest", 0, 1e4);
  const std::vector<double> focal = settings.is_auto("depth.focal")
                                        ? std::vector<double>{2250, 2800}
                                        : settings.numbers("depth.focal", 1, 1e6);
  if (nearest.empty() || nearest.size() > kernels::DepthBins::kMost)
    settings.reject("depth.nearest", fmt::format("1 to {} depths", kernels::DepthBins::kMost));
  if (!std::ranges::equal(nearest, farthest, std::less<>()))
    settings.reject("depth.farthest", "a larger depth for each of depth.nearest");
  if (focal.size() != 2 || focal[0] > focal[1])
    settings.reject("depth.focal", "the shortest focal length and the longest, in pixels");
  kernels::DepthBins bins{int(nearest.size()), {}, {}, float(focal[0]), float(focal[1])};
  std::ranges::copy(nearest, bins.nearest.begin());
  std::ranges::copy(farthest, bins.farthest.begin());
  return bins;
}

}  // namespace

std::optional<int> slots_of(const Settings& settings) {
  if (settings.is_auto("network.slots")) return std::nullopt;
  return int(settings.integer("network.slots", 1, kernels::TopKPeaks::kMaxSlots));
}

Architecture Architecture::from(const Settings& settings) {
  const auto multiples = [&](const char* key, size_t count, int unit, int most, const char* what) {
    const std::vector<int> values = settings.integers(key, unit, most);
    if (values.size() != count || std::ranges::any_of(values, [&](int v) { return v % unit != 0; }))
      settings.reject(key, fmt::format("{}, each a multiple of {}", what, unit));
    return values;
  };
  const auto size = multiples("network.size", 2, kCoarsestStride, 4096, "a width and a height");
  const auto widths = multiples("network.channels", 6, kernels::kChannelPack, 1024, "six widths");
  const int columns = size[0] / kStride;
  const int rows = size[1] / kStride;
  Architecture result{size[0],
                      size[1],
                      {},
                      int(settings.integer("network.head_channels", 1, 1024)),
                      slots_of(settings).value_or(kPublishedSlots),
                      {0, 0, float(columns - 1), float(rows - 1)}};
  std::ranges::copy(widths, result.channels.begin());
  return result;
}

Json Architecture::to_json() const {
  return {{"size", {width, height}},
          {"channels", channels},
          {"head_channels", head_channels},
          {"slots", slots}};
}

Classes::Classes(const Settings& settings) {
  const Json& listed = settings.raw("classes");
  if (!listed.is_array() || listed.empty() || listed.size() > kMost)
    settings.reject("classes", fmt::format("a list of 1 to {} classes", kMost));
  for (const Json& given : listed) {
    const Json group = given.is_array() ? given : Json::array({given});
    if (group.empty() || !std::ranges::all_of(group, is_one_word))
      settings.reject("classes", "names of one word each, as in [[car, van], pedestrian]");
    groups_.emplace_back();
    for (const Json& label : group) {
      if (kind_of(label.get<std::string>()))
        settings.reject("classes", fmt::format("a list that has {} only once", label.dump()));
      groups_.back().push_back(label);
    }
  }
}

std::optional<int> Classes::kind_of(std::string_view label) const {
  for (int kind = 0; kind < count(); ++kind) {
    if (std::ranges::any_of(groups_[kind], [&](auto& own) { return same_name(own, label); }))
      return kind;
  }
  return std::nullopt;
}

std::vector<int> Classes::chosen_by(const Settings& settings, const std::string& key) const {
  std::vector<std::string> names(count());
  for (int kind = 0; kind < count(); ++kind) names[kind] = name(kind);
  const auto reject = [&] {
    settings.reject(key, fmt::format("auto, or some of {}", fmt::join(names, ", ")));
  };
  std::vector<int> kinds;
  for (const Json& given : settings.is_auto(key) ? Json(names) : settings.raw(key)) {
    const auto found = std::ranges::find_if(names, [&](const std::string& own) {
      return given.is_string() && same_name(own, given.get<std::string>());
    });
    if (found == names.end()) reject();
    if (const auto kind = int(found - names.begin()); std::ranges::count(kinds, kind) == 0)
      kinds.push_back(kind);
  }
  if (kinds.empty()) reject();
  return kinds;
}

Description Description::from(const Settings& settings) {
  return {Architecture::from(settings), Classes(settings), bins_from(settings)};
}

Description Description::from_json(const Json& tree) {
  if (tree.contains("part"))
    refuse("holds only a backbone. Train from it, with `ingot train monouni --pretrained`");
  Json usual = from(builtin_recipe("monouni")).to_json();
  usual.erase("held_out");
  Description result = from(described_settings(usual, tree));
  result.tilted = tree.at("tilted");
  if (const Json& held_out = tree.at("held_out"); !held_out.is_null())
    result.held_out = {held_out.at("frames"), held_out.at("digest")};
  return result;
}

Description Description::for_use(const ModelFile& model, const Settings& settings) {
  Description result = read_description<Description>(model);
  if (!is_inherited(settings, "network.slots", model))
    result.architecture.slots = slots_of(settings).value_or(result.architecture.slots);
  return result;
}

Json Description::to_json() const {
  const auto listed = [&](const auto& depths) {
    return std::vector(depths.begin(), depths.begin() + bins.count);
  };
  return {{"network", architecture.to_json()},
          {"classes", classes.to_json()},
          {"depth",
           {{"nearest", listed(bins.nearest)},
            {"farthest", listed(bins.farthest)},
            {"focal", {bins.shortest_focal, bins.longest_focal}}}},
          {"tilted", tilted},
          {"held_out",
           held_out ? Json{{"frames", held_out->frames}, {"digest", held_out->digest}} : Json()}};
}

}  // namespace ingot::monouni
