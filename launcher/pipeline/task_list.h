// From a pipeline's file to its tasks' command lines.
#pragma once

#include "models/upstream.h"

namespace ingot {

// Ingot's own format, or that of any family's upstream. Each of `assignments` is NAME=VALUE, for a
// variable of the first or a key of the second.
Pipeline read_pipeline(const fs::path& file, const std::vector<std::string>& assignments);

}  // namespace ingot
