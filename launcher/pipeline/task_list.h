// Turns a pipeline's file into a command line for each task.
#pragma once

#include "models/upstream.h"

namespace ingot {

// Reads Ingot's own format, or that of any family's upstream. Each assignment is NAME=VALUE, and
// sets a variable in Ingot's format or a dotted key in an upstream's.
Pipeline read_pipeline(const fs::path& file, const std::vector<std::string>& assignments);

}  // namespace ingot
