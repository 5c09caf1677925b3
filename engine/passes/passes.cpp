#include "engine/passes/passes.h"

#include "engine/passes/rewriter.h"

namespace ingot {

Graph prune(const Graph& graph) {
  std::vector<bool> needed(graph.size());
  for (int id = graph.size() - 1; id >= 0; --id) {
    needed[id] = needed[id] || graph[id].op->traits().effect;
    for (const int input : graph[id].inputs) needed[input] = needed[input] || needed[id];
  }
  Rewriter rewriter(graph);
  for (int id = 0; id < graph.size(); ++id) {
    if (needed[id]) rewriter.copy(id);
  }
  return rewriter.finish();
}

Graph recompute(const Graph& graph) {
  // Recomputing costs a pass over the tensor, so it needs a long gap between two uses. After a
  // short gap the tensor is needed again while memory use is still at its peak.
  const int long_wait = graph.size() / 8;
  size_t large = 0;
  for (int id = 0; id < graph.size(); ++id) large = std::max(large, graph[id].type.bytes() / 16);

  const auto users = graph.users();
  std::multimap<int, int> run_again_before;
  for (int id = 0; id < graph.size(); ++id) {
    if (!graph[id].op->traits().cheap || graph[id].type.bytes() < large) continue;
    int longest = long_wait, wanted_at = 0;
    for (size_t i = 1; i < users[id].size(); ++i) {
      const int wait = users[id][i] - users[id][i - 1];
      if (wait > longest) std::tie(longest, wanted_at) = std::pair{wait, users[id][i]};
    }
    if (wanted_at == 0) continue;
    const auto kept_anyway = [&](int input) { return users[input].back() >= wanted_at; };
    if (std::ranges::all_of(graph[id].inputs, kept_anyway)) run_again_before.emplace(wanted_at, id);
  }

  Rewriter rewriter(graph);
  for (int id = 0; id < graph.size(); ++id) {
    const auto [first, last] = run_again_before.equal_range(id);
    for (auto again = first; again != last; ++again) rewriter.copy(again->second);
    rewriter.copy(id);
  }
  return rewriter.finish();
}

Graph optimise(Graph graph, const Passes& passes, const Device& device, size_t side_limit) {
  if (passes.fuse) {
    graph = fuse_blocks(prune(fuse_norms(graph)), device);
    for (const auto fuse : {fuse_layer_norms, fuse_gradient_sums, fuse_convolutions})
      graph = fuse(prune(graph));
    graph = fuse_producers(prune(graph), device);
  }
  if (passes.prune) graph = prune(graph);
  graph = overlap_all_reduce(graph);
  if (passes.recompute) graph = recompute(graph);
  if (passes.assign_streams && side_limit > 0) graph = assign_streams(graph, side_limit);
  return graph;
}

}  // namespace ingot
