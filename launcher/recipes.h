// From a recipe's name, a file and flags to the settings of a command.
#pragma once

#include "io/settings.h"
#include "launcher/arguments.h"
#include "models/family.h"

namespace ingot {

std::vector<std::string> recipe_names();

// Reads any configuration file, and takes from it the folders and devices that no flag gives.
Arguments with_configuration(Arguments arguments);
// Likewise for the flags of a family's upstream. In training, it gives a `model` if they ask to
// score one.
Arguments with_upstream_flags(Arguments arguments);
// The built-in recipe that the arguments name, with no changes.
Settings recipe_defaults(const Arguments& arguments);
// Applies the configuration file, and then the flags.
Settings with_changes(Settings settings, const Arguments& arguments);
// Those that a model was trained with, over today's defaults for any that it lacks.
Settings stored_settings(const Json& tree, const std::string& source);

// The settings that say where files lie. They may differ between a run's processes and when it
// resumes, since checksums guard what the files hold.
const std::vector<std::string>& location_keys();

// Refuses any difference between the two, but for keys that start with one of `free`.
void refuse_changes(const Settings& before, const Settings& after,
                    const std::vector<std::string>& free, const std::string& reason);

const Family& family_of(const Settings& settings);

}  // namespace ingot
