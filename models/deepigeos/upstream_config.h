// Upstream's config_pnet.json and config_rnet.json.
#pragma once

#include "models/family.h"

namespace ingot::deepigeos {

// Nothing unless the tree has upstream's sections.
std::optional<Configuration> from_upstream(const Json& tree, const std::string& source);

}  // namespace ingot::deepigeos
