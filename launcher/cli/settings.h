// From a recipe's name, a file and flags to the settings of a command.
#pragma once

#include "launcher/cli/arguments.h"
#include "models/family.h"
#include "models/recipes.h"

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
// Return the recipe's settings, or a trained model's, with those changes.
Settings settings_of(const Arguments& arguments);
Settings settings_of(const ModelFile& model, const Arguments& arguments);
// The same as the first, for a command that mpirun may start. Only one process reports a mistake.
Settings settings_for_ranks(const Arguments& arguments);

struct OwnedFlag {
  FamilyFlag flag;
  std::vector<std::string> owners;  // the values of `family` that take it
};
std::vector<OwnedFlag> family_flags();

}  // namespace ingot
