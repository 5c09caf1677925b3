// The built-in recipes, and the settings of a run that was made from one.
#pragma once

#include "io/config/settings.h"

namespace ingot {

std::vector<std::string> recipe_names();
// Adds a recipe that is not in recipes/. Call it before any thread reads a recipe.
void register_recipe(const std::string& name, const std::string& yaml);
bool is_builtin_recipe(const std::string& name);
Settings builtin_recipe(const std::string& name);
// The recipe of a configuration file that names neither a recipe nor a family.
constexpr const char* kDefaultRecipe = "unet";
// Returns the name of the recipe that a configuration is based on.
std::string recipe_in(const Json& tree);

// Returns the settings that a run stored, with the recipe's defaults for any keys that they lack.
Settings stored_settings(const Json& tree, const std::string& source);

// Unless the user sets them, a run takes these keys from its pretrained model.
inline constexpr std::array kMirroringKeys{"augmentation.mirror", "augmentation.mirror_axes"};

// A pipeline, or a job script with upstream's file, states a run's settings afresh when it resumes.
// This restores the values that the run took from its pretrained model or from the defaults of
// format 1, so that they do not count as changes.
void keep_earlier_defaults(const Settings& before, Settings& after);

}  // namespace ingot
