#pragma once

#include <map>
#include <string>

namespace ingot {

// The text of each file in recipes/, by name. The build generates the definition.
const std::map<std::string, std::string>& builtin_recipes();

}  // namespace ingot
