// The configuration file and the flags of Traffic-X/MonoUNI.
#pragma once

#include "models/family.h"

namespace ingot::monouni {

// Nothing unless it is such a file.
std::optional<Configuration> from_official(const Json& tree, const std::string& source);
// What -e means: to score the file's tester.resume_model.
FlagEffects testing_effects(const fs::path& config);

}  // namespace ingot::monouni
