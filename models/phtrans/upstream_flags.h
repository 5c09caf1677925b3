// What upstream's flags and configuration stand for.
#pragma once

#include "models/family.h"

namespace ingot::phtrans {

std::vector<UpstreamFlag> phtrans_flags();
FlagEffects effects_of(const UpstreamCall& call, bool fine);

}  // namespace ingot::phtrans
