// The built-in recipes, and the settings of a run that was made from one.
#pragma once

#include "io/config/settings.h"

namespace ingot {

std::vector<std::string> recipe_names();
bool is_builtin_recipe(const std::string& name);
Settings builtin_recipe(const std::string& name);
// A file that names neither its recipe nor its family changes the U-Net.
std::string recipe_in(const Json& tree);

// Those that a model was trained with, over today's defaults for any that it lacks.
Settings stored_settings(const Json& tree, const std::string& source);

// Refuses any difference between the two, but for keys that start with one of `free`.
void refuse_changes(const Settings& before, const Settings& after,
                    const std::vector<std::string>& free, const std::string& reason);

}  // namespace ingot
