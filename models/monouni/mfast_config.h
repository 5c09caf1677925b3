// The configuration file of ByungHyun21/M-fast.
#pragma once

#include "models/family.h"

namespace ingot::monouni {

// Nothing unless it is such a file.
std::optional<Configuration> from_mfast(const Json& tree, const std::string& source);

}  // namespace ingot::monouni
