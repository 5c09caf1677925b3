#include "engine/error.h"
#include "io/text.h"
#include "kernels/detection/peaks.h"
#include "models/monouni/network.h"
#include "models/recipes.h"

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
  const std::vector<double> nearest = settings["depth.nearest"].numbers(0, 1e4);
  const std::vector<double> farthest = settings["depth.farthest"].numbers(0, 1e4);
  const std::vector<double> focal = settings["depth.focal"].is_auto()
                                        ? std::vector<double>{2250, 2800}
                                        : settings["depth.focal"].numbers(1, 1e6);
  if (nearest.empty() || nearest.size() > kernels::DepthBins::kMaxCount)
    settings["depth.nearest"].reject(fmt::format("1 to {} depths", kernels::DepthBins::kMaxCount));
  if (!std::ranges::equal(nearest, farthest, std::less<>()))
    settings["depth.farthest"].reject("a larger depth for each of depth.nearest");
  if (focal.size() != 2 || focal[0] > focal[1])
    settings["depth.focal"].reject("the shortest focal length and the longest, in pixels");
  kernels::DepthBins bins{int(nearest.size()), {}, {}, float(focal[0]), float(focal[1])};
  std::ranges::copy(nearest, bins.nearest.begin());
  std::ranges::copy(farthest, bins.farthest.begin());
  return bins;
}

}  // namespace

Architecture Architecture::from(const Settings& settings) {
  const auto multiples = [&](const char* key, size_t count, int unit, int highest,
                             const char* what) {
    const std::vector<int> values = settings[key].integers(unit, highest);
    if (values.size() != count || std::ranges::any_of(values, [&](int v) { return v % unit != 0; }))
      settings[key].reject(fmt::format("{}, each a multiple of {}", what, unit));
    return values;
  };
  const auto size = multiples("network.size", 2, kCoarsestStride, 4096, "a width and a height");
  const auto widths = multiples("network.channels", 6, kernels::kChannelPack, 1024, "six widths");
  const int columns = size[0] / kStride;
  const int rows = size[1] / kStride;
  Architecture result{size[0],
                      size[1],
                      {},
                      settings["network.head_channels"].integer(1, 1024),
                      settings["network.slots"]
                          .optional_integer(1, kernels::TopKPeaks::kMaxSlots)
                          .value_or(kPublishedSlots),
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
  const Json& listed = settings["classes"].value;
  if (!listed.is_array() || listed.empty() || listed.size() > kMaxClasses)
    settings["classes"].reject(fmt::format("a list of 1 to {} classes", kMaxClasses));
  for (const Json& given : listed) {
    const Json group = given.is_array() ? given : Json::array({given});
    if (group.empty() || !std::ranges::all_of(group, is_one_word))
      settings["classes"].reject("names of one word each, as in [[car, van], pedestrian]");
    groups_.emplace_back();
    for (const Json& label : group) {
      if (id_of(label.get<std::string>()))
        settings["classes"].reject(fmt::format("a list that has {} only once", label.dump()));
      groups_.back().push_back(label);
    }
  }
}

std::optional<int> Classes::id_of(std::string_view label) const {
  for (int class_id = 0; class_id < count(); ++class_id) {
    if (std::ranges::any_of(groups_[class_id], [&](auto& own) { return same_name(own, label); }))
      return class_id;
  }
  return std::nullopt;
}

std::vector<int> Classes::chosen_by(const Setting& setting) const {
  std::vector<std::string> names(count());
  for (int class_id = 0; class_id < count(); ++class_id) names[class_id] = name(class_id);
  const auto reject = [&] {
    setting.reject(fmt::format("auto, or some of {}", fmt::join(names, ", ")));
  };
  std::vector<int> class_ids;
  for (const Json& given : setting.is_auto() ? Json(names) : setting.value) {
    const auto found = std::ranges::find_if(names, [&](const std::string& own) {
      return given.is_string() && same_name(own, given.get<std::string>());
    });
    if (found == names.end()) reject();
    if (const auto class_id = int(found - names.begin());
        std::ranges::count(class_ids, class_id) == 0)
      class_ids.push_back(class_id);
  }
  if (class_ids.empty()) reject();
  return class_ids;
}

Description Description::from(const Settings& settings) {
  return {Architecture::from(settings), Classes(settings), bins_from(settings)};
}

Description Description::from_json(const Json& tree) {
  if (tree.contains("part"))
    refuse("holds only a backbone. Train from it, with `ingot train monouni --pretrained`");
  const Json usual = from(builtin_recipe("monouni")).to_json();
  Description result = from(described_settings(usual, tree));
  result.tilted = tree.at("tilted");
  return result;
}

Description Description::for_use(const ModelFile& model, const Setting& slots) {
  Description result = read_description<Description>(model);
  if (!is_inherited(slots, model))
    result.architecture.slots = slots.optional_integer(1, kernels::TopKPeaks::kMaxSlots)
                                    .value_or(result.architecture.slots);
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
          {"tilted", tilted}};
}

}  // namespace ingot::monouni
