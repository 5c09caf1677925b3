// Builds a new graph from an old one, node by node.
#pragma once

#include "engine/op.h"

namespace ingot {

class Rewriter {
 public:
  explicit Rewriter(const Graph& old) : old_(old), now_(old.size()) {}

  // The old node's inputs as they are in the new graph. New nodes take the old one's scope.
  std::vector<Value> visit(int id) {
    graph_.set_scope(old_[id].scope);
    std::vector<Value> inputs;
    for (const int input : old_[id].inputs) inputs.push_back(now_[input]);
    return inputs;
  }
  Value copy(int id) { return now_[id] = graph_.add(old_[id].op, visit(id)); }
  bool has(int id) const { return bool(now_[id]); }
  // Later nodes take `value` in place of the old node's result.
  void replace(int id, Value value) { now_[id] = value; }

  Graph finish() && { return std::move(graph_); }

 private:
  const Graph& old_;
  Graph graph_;
  std::vector<Value> now_;
};

}  // namespace ingot
