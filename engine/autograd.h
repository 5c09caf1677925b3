#pragma once

#include "engine/graph.h"

namespace ingot {

// Adds the ops that carry `dy` from `y` back to each of `wanted`. The gradient of a value that `y`
// does not depend on is empty.
std::vector<Value> gradients(Value y, Value dy, std::span<const Value> wanted);

}  // namespace ingot
