// Tab completion. The scripts in completions/ call it through `ingot --complete WORD...`.
#pragma once

#include <CLI/CLI.hpp>

namespace ingot {

// Returns completions for the last of the words after `ingot`. The shell adds file names.
std::vector<std::string> completions(const CLI::App& app, std::vector<std::string> words);

}  // namespace ingot
