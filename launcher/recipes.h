// From a recipe's name, a file and flags to the settings of a command.
#pragma once

#include "launcher/arguments.h"
#include "models/builtin_settings.h"
#include "models/family.h"

namespace ingot {

// The two sides of a --set.
std::pair<std::string, std::string> split_assignment(const std::string& assignment);

// Reads any configuration file, and takes from it the folders and devices that no flag gives.
Arguments with_configuration(Arguments arguments);
// Likewise for the flags of a family's upstream. In training, it gives a `model` if they ask to
// score one.
Arguments with_upstream_flags(Arguments arguments);
// The built-in recipe that the arguments name, with no changes.
Settings recipe_defaults(const Arguments& arguments);
// Applies the configuration file, and then the flags.
Settings with_changes(Settings settings, const Arguments& arguments);
// Those of a trained model, with the same changes.
Settings inference_settings(const ModelFile& model, const Arguments& arguments);

// The settings that say where files lie. They may differ between a run's processes and when it
// resumes, since checksums guard what the files hold.
const std::vector<std::string>& location_keys();

const Family& family_of(const Settings& settings);

}  // namespace ingot
