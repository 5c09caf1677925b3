#include "models/star/description.h"

namespace ingot::star {

Json Description::to_json() const {
  return {{"network", architecture.to_json()},
          {"landmarks", scheme.to_json()},
          {"framing", {{"side", framing.side}, {"offset", {framing.offset.x, framing.offset.y}}}},
          {"held_out_from", held_out_from},
          {"held_out", held_out}};
}

Description Description::from_json(const Json& tree) {
  const Json usual = Architecture().to_json();
  for (const auto& [key, value] : usual.items()) {
    if (!tree.at("network").contains(key))
      refuse("its description lacks network.{}. Restore it from a copy", key);
  }
  Settings network(Json{{"network", usual}});
  network.override_with({{"network", tree.at("network")}}, "its description");
  const Json& framing = tree.at("framing");
  const Framing given{framing.at("side"), {framing.at("offset").at(0), framing.at("offset").at(1)}};
  if (!(given.side > 0 && std::hypot(given.side, given.offset.x, given.offset.y) < 1e9F))
    refuse("its description has a framing out of range. Restore it from a copy");
  return {Architecture::from(network), Scheme::from_json(tree.at("landmarks")), given,
          tree.at("held_out_from"), tree.at("held_out")};
}

}  // namespace ingot::star
