// What the fuzzer can be aimed at. Each has its seeds in seeds/NAME.
#pragma once

#include <map>

#include "io/files.h"

namespace ingot::fuzz {

// Writes the input into `folder` under a name that suits its first bytes, and reads it. Any
// exception that the program would not report as bad input is a finding.
using Parser = void (*)(const fs::path& folder, const std::string& input);

const std::map<std::string, Parser>& parsers();

}  // namespace ingot::fuzz
