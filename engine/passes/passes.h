// Functions from graph to graph. The plain graph is their reference.
#pragma once

#include "engine/graph.h"

namespace ingot {

struct Passes {
  bool prune = true;
  bool fuse = true;
  bool recompute = true;
  bool share_memory = true;
  bool assign_streams = true;

  static Passes none() { return {false, false, false, false, false}; }
};

// Drops the nodes that no effect depends on.
Graph prune(const Graph& graph);

// These merge ops so that fewer passes go over memory, and leave the old nodes for `prune`. The
// later ones count each value's users, and so find more in a pruned graph.
Graph fuse_norms(const Graph& graph);
Graph fuse_layer_norms(const Graph& graph);
Graph fuse_convolutions(const Graph& graph);
Graph fuse_gradient_sums(const Graph& graph);
// These two ask the device which convolutions need no copy of their operands, and run nothing.
Graph fuse_blocks(const Graph& graph, const Device& device);
Graph fuse_concatenations(const Graph& graph, const Device& device);

// Moves each bucket of gradients to where it is complete, so that its sum overlaps the rest.
Graph overlap_all_reduce(const Graph& graph);

// Runs a cheap op again where its large result would otherwise lie unused for long.
Graph recompute(const Graph& graph);

// Lets parameters' gradients that read at most `limit` bytes run beside the ops after them. Small
// kernels leave much of a GPU idle.
Graph assign_streams(const Graph& graph, size_t limit);

Graph optimise(Graph graph, const Passes& passes, const Device& device, size_t side_limit = 0);

}  // namespace ingot
