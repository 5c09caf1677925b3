#include <set>

#include "engine/ops/collectives.h"
#include "engine/ops/variables.h"
#include "engine/passes/passes.h"
#include "engine/passes/rewriter.h"

namespace ingot {

Graph overlap_all_reduce(const Graph& graph) {
  const auto users = graph.users();
  std::multimap<int, int> run_after;
  std::set<int> moved;
  int ready = 0;  // never decreases, so buckets keep the order that all ranks share
  for (int id = 0; id < graph.size(); ++id) {
    if (!op_as<ops::AllReduceBucket>(graph[id])) continue;
    std::vector<int> effects;
    for (const int gradient : graph[id].inputs) {
      ready = std::max(ready, gradient);
      // The all-reduce overwrites the gradient, so every reader of the gradient must run first.
      for (const int user : users[gradient]) {
        if (op_as<ops::Write>(graph[user])) {
          effects.push_back(user);
        } else if (!op_as<ops::AllReduceBucket>(graph[user])) {
          ready = std::max(ready, user);
        }
      }
    }
    effects.push_back(id);
    for (const int effect : effects) {
      if (moved.insert(effect).second) run_after.emplace(ready, effect);
    }
  }

  Rewriter rewriter(graph);
  for (int id = 0; id < graph.size(); ++id) {
    if (!moved.contains(id)) rewriter.copy(id);
    const auto [first, last] = run_after.equal_range(id);
    for (auto effect = first; effect != last; ++effect) rewriter.copy(effect->second);
  }
  return rewriter.finish();
}

}  // namespace ingot
