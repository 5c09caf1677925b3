#include "engine/autograd.h"

#include "engine/ops/elementwise.h"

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

}  // namespace

std::vector<Value> gradients(Value y, Value dy, std::span<const Value> wanted) {
  Graph& graph = *y.graph;
  require(dy.type() == y.type(), "{} is not a gradient of {}", dy.type().text(), y.type().text());
  const std::vector<bool> depends = depends_on(graph, wanted);
  std::vector<Value> total(graph.size());
  total[y.id] = dy;
  for (int id = y.id; id >= 0; --id) {
    const Node& node = graph[id];
    if (!total[id] ||
        std::ranges::none_of(node.inputs, [&](int input) { return depends[input]; })) {
      continue;
    }
    std::vector<Value> inputs;
    inputs.reserve(node.inputs.size());
    for (const int input : node.inputs) inputs.push_back({&graph, input});
    graph.set_scope(node.scope);
    const Grads grads = node.op->backward(total[id], {&graph, id}, inputs);
    for (size_t i = 0; i < grads.size(); ++i) {
      if (!grads[i] || !depends[node.inputs[i]]) continue;
      // The newer term comes first, since an op in place overwrites its first input.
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
