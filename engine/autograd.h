#pragma once

#include "engine/graph.h"

namespace ingot {

// Appends the backward pass to the graph of `y`, whose gradient is `dy`. Returns the gradient of
// each value in `wanted`, or an empty value where `y` does not depend on it.
std::vector<Value> gradients(Value y, Value dy, std::span<const Value> wanted);

}  // namespace ingot
