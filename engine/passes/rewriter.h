// Builds a new graph from an old one, node by node. Every pass is written with it.
#pragma once

#include "engine/op.h"

namespace ingot {

class Rewriter {
 public:
  explicit Rewriter(const Graph& old) : old_(old), new_values_(old.size()) {}

  // Returns the old node's inputs as values of the new graph, and gives its scope to the nodes that
  // are added next. An input that has not been copied or replaced yet is empty.
  std::vector<Value> visit(int id) {
    graph_.set_scope(old_[id].scope);
    std::vector<Value> inputs;
    for (const int input : old_[id].inputs) inputs.push_back(new_values_[input]);
    return inputs;
  }
  Value copy(int id) { return new_values_[id] = graph_.add(old_[id].op, visit(id)); }
  bool has(int id) const { return bool(new_values_[id]); }
  // Makes later nodes read `value` instead of the old node's result.
  void replace(int id, Value value) { new_values_[id] = value; }
  Graph finish() { return std::move(graph_); }

  // Replaces each node with `replacement_for(id)`, or copies it if that is empty, and finishes.
  // Skips the nodes that an earlier replacement has already covered.
  Graph rewrite(const std::function<Value(int id)>& replacement_for) {
    for (int id = 0; id < old_.size(); ++id) {
      if (has(id)) continue;
      const Value replacement = replacement_for(id);
      replace(id, replacement ? replacement : copy(id));
    }
    return finish();
  }

 protected:
  const Graph& old_;

 private:
  Graph graph_;
  std::vector<Value> new_values_;  // indexed by old node
};

}  // namespace ingot
