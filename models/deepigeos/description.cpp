#include "models/deepigeos/description.h"

#include "io/volume/volume.h"
#include "models/deepigeos/network.h"

namespace ingot::deepigeos {

Json Description::to_json() const {
  Json tree{{"channel_names", channel_names},
            {"channel", channel},
            {"spacing", spacing},
            {"width", width},
            {"held_out", held_out}};
  if (pnet_width) tree["pnet_width"] = *pnet_width;
  return tree;
}

Description Description::from_json(const Json& tree) {
  Description result{
      tree.at("channel_names"), tree.at("channel"), tree.at("spacing"), tree.at("width"), {},
      tree.at("held_out")};
  if (tree.contains("pnet_width")) result.pnet_width = tree.at("pnet_width").get<int>();
  const auto is_width = [](int width) {
    return width >= Architecture::kNarrowest && width <= Architecture::kWidest;
  };
  if (result.channel < 0 || result.channel >= std::ssize(result.channel_names) ||
      result.channel_names.size() > kMaxChannels || result.spacing < kFinestSpacing ||
      result.spacing > kCoarsestSpacing || !is_width(result.width) ||
      !is_width(result.pnet_width.value_or(result.width))) {
    refuse("its description has a channel, spacing or width out of range. Restore it from a copy");
  }
  return result;
}

}  // namespace ingot::deepigeos
