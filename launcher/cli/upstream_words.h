// Upstreams' flags are Python's, and CLI11 cannot parse all of those as they are typed.
#pragma once

#include "models/family.h"

namespace ingot {

// Each once, with the first family that has it.
std::vector<std::pair<std::string, UpstreamFlag>> all_upstream_flags();

// Spells out short flags such as -bs, and gives each word after a flag such as --opts its own flag.
std::vector<std::string> with_plain_flags(const std::vector<std::string>& words);

}  // namespace ingot
