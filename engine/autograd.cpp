#include "engine/autograd.h"

#include "engine/ops/elementwise/elementwise.h"
#include "engine/ops/variables.h"

namespace ingot {
namespace {

std::vector<bool> depends_on(const Graph& graph, std::span<const Value> wanted) {
  std::vector<bool> depends(graph.size());
  for (const Value& value : wanted) depends[value.id] = true;
  for (int id = 0; id < graph.size(); ++id) {
    for (const int input : graph[id].inputs) depends[id] = depends[id] || depends[input];
  }
  return depends;
}

// Maps each forward node to the value that the backward pass reads: the original, or the recomputed
// copy under activation checkpointing.
class ForwardValues {
 public:
  explicit ForwardValues(Graph& graph) : graph_(graph), ids_(graph.size()) {
    std::iota(ids_.begin(), ids_.end(), 0);
  }

  Value of(int id) const { return {&graph_, ids_[id]}; }
  std::vector<Value> inputs_of(int id) const {
    std::vector<Value> inputs;
    for (const int input : graph_[id].inputs) inputs.push_back(of(input));
    return inputs;
  }
  void run_again(int first, int last) {
    for (int id = first; id <= last; ++id) {
      const Node& node = graph_[id];
      if (op_as<ops::Read>(node) || node.op->traits().effect) continue;
      graph_.set_scope(node.scope);
      ids_[id] = graph_.add(node.op, inputs_of(id)).id;
    }
  }

 private:
  Graph& graph_;
  std::vector<int> ids_;
};

}  // namespace

std::vector<Value> gradients(Value y, Value dy, std::span<const Value> wanted) {
  Graph& graph = *y.graph;
  require(dy.type() == y.type(), "{} is not a gradient of {}", dy.type().text(), y.type().text());
  const std::vector<bool> depends = depends_on(graph, wanted);
  std::vector<Value> total(graph.size());
  total[y.id] = dy;
  ForwardValues forward(graph);
  for (int id = y.id; id >= 0; --id) {
    if (const auto run = graph.recomputed().find(id); run != graph.recomputed().end())
      forward.run_again(run->second, id);
    const Node& node = graph[id];
    if (!total[id] ||
        std::ranges::none_of(node.inputs, [&](int input) { return depends[input]; })) {
      continue;
    }
    graph.set_scope(node.scope);
    const Grads grads = node.op->backward(total[id], forward.of(id), forward.inputs_of(id));
    for (size_t i = 0; i < grads.size(); ++i) {
      if (!grads[i] || !depends[node.inputs[i]]) continue;
      // The newer term comes first, because an in-place op overwrites its first input.
      Value& sum = total[node.inputs[i]];
      sum = sum ? emit(ops::Add{}, grads[i], sum) : grads[i];
    }
  }
  graph.set_scope({});

  std::vector<Value> result;
  for (const Value& value : wanted) result.push_back(total[value.id]);
  return result;
}

}  // namespace ingot
