// Functions from graph to graph. None needs a device, and the plain graph is their reference.
#pragma once

#include "engine/graph.h"

namespace ingot {

struct Passes {
  bool prune = true;
  bool fuse = true;
  bool recompute = true;
  bool share_memory = true;

  static Passes none() { return {false, false, false, false}; }
};

// Drops the nodes that no effect depends on.
Graph prune(const Graph& graph);

// Merges ops so that fewer passes go over memory. It leaves the old nodes for `prune`.
Graph fuse(const Graph& graph);

// Runs a cheap op again where its large result would otherwise lie unused for long.
Graph recompute(const Graph& graph);

Graph optimise(Graph graph, const Passes& passes);

}  // namespace ingot
