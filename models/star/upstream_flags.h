// The flags of upstream's main.py.
#pragma once

#include "models/family.h"

namespace ingot::star {

std::vector<UpstreamFlag> star_flags();
FlagEffects effects_of(const GivenFlags& flags);

}  // namespace ingot::star
