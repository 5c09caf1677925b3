// Gives every value an address: in a variable, or in one arena that values share over time.
#pragma once

#include "engine/graph.h"

namespace ingot {

struct Placement {
  Variable variable;  // empty for the arena
  size_t offset;
  int pitch;
};

struct MemoryPlan {
  std::vector<Placement> placements;  // by value
  size_t arena_bytes = 0;
};

// Without `share`, every value has memory of its own throughout.
MemoryPlan plan_memory(const Graph& graph, bool share);

}  // namespace ingot
