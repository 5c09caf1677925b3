#include "models/star/description.h"

#include "models/model.h"

namespace ingot::star {

Json Description::to_json() const {
  return {{"network", architecture.to_json()},
          {"landmarks", scheme.to_json()},
          {"framing", {{"side", framing.side}, {"offset", {framing.offset.x, framing.offset.y}}}},
          {"held_out_from", held_out_from},
          {"held_out", held_out}};
}

Description Description::from_json(const Json& tree) {
  const Settings network = described_settings({{"network", Architecture().to_json()}}, tree);
  const Json& framing = tree.at("framing");
  const Framing given{framing.at("side"), {framing.at("offset").at(0), framing.at("offset").at(1)}};
  if (!(given.side > 0 && std::hypot(given.side, given.offset.x, given.offset.y) < 1e9F))
    refuse("its description has a framing out of range. Restore it from a copy");
  return {Architecture::from(network), Scheme::from_json(tree.at("landmarks")), given,
          tree.at("held_out_from"), tree.at("held_out")};
}

}  // namespace ingot::star
