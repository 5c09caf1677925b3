// Optimisation passes, each from graph to graph. Tests compare them with the unoptimised graph.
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

// The fusion passes merge ops to save memory traffic, and leave dead nodes for `prune`. All but
// `fuse_norms` count each value's users, and so find more in a pruned graph.
Graph fuse_norms(const Graph& graph);
Graph fuse_layer_norms(const Graph& graph);
Graph fuse_convolutions(const Graph& graph);
Graph fuse_gradient_sums(const Graph& graph);
// These two ask the device which convolutions can read operands in place. They run no kernel.
Graph fuse_blocks(const Graph& graph, const Device& device);
Graph fuse_producers(const Graph& graph, const Device& device);

// Starts each bucket's all-reduce as soon as its gradients are ready, to overlap the backward pass.
Graph overlap_all_reduce(const Graph& graph);

// Runs a cheap op again where its large result would otherwise be kept unused for long.
Graph recompute(const Graph& graph);

// Moves parameter-gradient ops that read at most `limit` bytes to the side stream, because small
// kernels leave much of a GPU idle.
Graph assign_streams(const Graph& graph, size_t limit);

Graph optimise(Graph graph, const Passes& passes, const Device& device, size_t side_limit = 0);

}  // namespace ingot
