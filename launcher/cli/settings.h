// Builds a command's settings from a recipe, a configuration file and flags.
#pragma once

#include "launcher/cli/arguments.h"
#include "models/family.h"
#include "models/recipes.h"

namespace ingot {

// Splits the KEY=VALUE of a --set.
std::pair<std::string, std::string> split_assignment(const std::string& assignment);
// Parses the value of `--set KEY=TEXT`: as YAML or, if the key takes a path, as it is.
Json assigned_value(const std::string& key, const std::string& text);
void apply_assignments(Settings& settings, const std::vector<std::string>& assignments);

// Reads any configuration file, and takes from it the folders and devices that no flag gives.
Arguments with_configuration(Arguments arguments);
// Translates the flags of a family's upstream, and takes the folders and devices from them in the
// same way. It sets `model` if the flags of a training command ask only for evaluation.
Arguments with_upstream_flags(Arguments arguments);
// The built-in recipe that the arguments name, with no changes.
Settings recipe_defaults(const Arguments& arguments);
// Applies the configuration file, and then the flags.
Settings with_changes(Settings settings, const Arguments& arguments);
// Return the recipe's settings, or a trained model's, with those changes.
Settings settings_of(const Arguments& arguments);
Settings settings_of(const ModelFile& model, const Arguments& arguments);
// Like settings_of, for a command that mpirun may start. Only one process reports a mistake.
Settings settings_for_ranks(const Arguments& arguments);

struct OwnedFlag {
  FamilyFlag flag;
  std::vector<std::string> owners;  // the values of `family` that take it
};
std::vector<OwnedFlag> family_flags();

// Returns each upstream flag once, with the first family that has it.
std::vector<std::pair<std::string, UpstreamFlag>> all_upstream_flags();

// Rewrites upstreams' Python-style flags for CLI11. Expands short flags such as -bs, and repeats a
// flag such as --opts before each of its words.
std::vector<std::string> with_plain_flags(const std::vector<std::string>& words);

}  // namespace ingot
