// Gives every value an address: in a variable, or in an arena that is reused as lifetimes end.
#pragma once

#include "engine/graph.h"

namespace ingot {

struct Placement {
  Variable variable;  // empty for the arena
  size_t offset;
  int pitch;
};

struct MemoryPlan {
  std::vector<Placement> placements;  // indexed by node
  size_t arena_bytes = 0;
};

// Without `share`, every value gets memory of its own, with no views, in-place ops or reuse.
MemoryPlan plan_memory(const Graph& graph, bool share);

}  // namespace ingot
