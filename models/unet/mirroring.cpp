#include "models/unet/mirroring.h"

#include <regex>

#include "io/console.h"
#include "io/text.h"

namespace ingot::unet {

Mirroring::Mirroring(const Settings& settings, const Description& description)
    : pairs(segmentation::MirrorPairs::parse(settings.raw("augmentation.mirror_pairs"),
                                             description.scheme)) {
  const Json& names = settings.raw("augmentation.mirror_axes");
  for (const Json& name : names) {
    const std::string letter = name.is_string() ? lowercase(name.get<std::string>()) : "";
    const size_t file_axis =
        letter.size() == 1 ? std::string_view("zyx").find(letter) : std::string_view::npos;
    if (file_axis == std::string_view::npos)
      settings.reject("augmentation.mirror_axes", "a list of z, y and x, or []");
    axes |= 1U << description.plan.preprocessing.network_axis(int(file_axis));
  }
}

void warn_of_unpaired_sides(const Mirroring& mirroring, const segmentation::LabelScheme& scheme) {
  const std::vector<std::string>& names = scheme.output_names;
  const std::regex word("left");
  const std::regex letter("(^|[^a-z])l($|[^a-z])");
  std::vector<std::string> pairs;
  for (int left = 0; mirroring.axes != 0 && left < std::ssize(names); ++left) {
    const std::string name = lowercase(names[left]);
    const std::string wanted =
        std::regex_replace(std::regex_replace(name, word, "right"), letter, "$1r$2");
    if (wanted == name || mirroring.pairs.outputs[left] != left) continue;
    const auto right =
        std::ranges::find_if(names, [&](auto& other) { return same_name(other, wanted); });
    if (right != names.end()) pairs.push_back(fmt::format("[{}, {}]", names[left], *right));
  }
  if (pairs.empty()) return;
  warn(
      fmt::format("mirroring will mix up left and right. List {} in augmentation.mirror_pairs, or "
                  "take that axis out of augmentation.mirror_axes",
                  short_list(pairs)));
}

}  // namespace ingot::unet
