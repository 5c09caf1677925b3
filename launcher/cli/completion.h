// What the shells' scripts in completions/ ask for with `ingot --complete WORD...`.
#pragma once

#include <CLI/CLI.hpp>

namespace ingot {

// Candidates for the last of the words, which follow the program's name. The shell adds files.
std::vector<std::string> completions(const CLI::App& app, std::vector<std::string> words);

}  // namespace ingot
