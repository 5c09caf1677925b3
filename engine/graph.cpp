#include "engine/graph.h"

#include "engine/ops/variables.h"

namespace ingot {

Value Graph::add(std::shared_ptr<const Op> op, std::span<const Value> inputs) {
  Node node{std::move(op), {}, {}, {}};
  std::vector<TensorType> types;
  for (const Value& input : inputs) {
    require(input.graph == this, "{} was given a value of another graph", node.op->name());
    node.inputs.push_back(input.id);
    types.push_back(input.type());
  }
  node.scope = scope_for(inputs);
  try {
    node.type = node.op->infer(types);
  } catch (const std::logic_error& error) {
    std::vector<std::string> texts;
    std::ranges::transform(types, std::back_inserter(texts), &TensorType::text);
    throw std::logic_error(fmt::format("{}({}) in '{}': {}", node.op->name(),
                                       fmt::join(texts, ", "), node.scope, error.what()));
  }
  nodes_.push_back(std::move(node));
  return {this, size() - 1};
}

std::string Graph::scope_for(std::span<const Value> inputs) const {
  if (!scope_.empty() || inputs.empty()) return scope_;
  for (const Value& input : inputs) {
    const auto* read = made_by<ops::Read>(input);
    if (read && !read->variable.name().empty()) {
      return read->variable.name().substr(0, read->variable.name().rfind('.'));
    }
  }
  return inputs.front().node().scope;
}

Value Graph::read(const Variable& variable) {
  if (const Value known = find(variable)) return known;
  const Value value = emit_in(*this, ops::Read{variable});
  reads_[variable] = value.id;
  return value;
}

Value Graph::find(const Variable& variable) {
  const auto found = reads_.find(variable);
  return found == reads_.end() ? Value{} : Value{this, found->second};
}

Value Graph::constant(HostTensor contents, Layout layout) {
  return read(Variable::constant(std::move(contents), layout));
}

void Graph::write(Value value, const Variable& variable) {
  emit_in(*this, ops::Write{variable}, value);
}

Variable Graph::output(Value value) {
  const Variable variable(value.type());
  write(value, variable);
  return variable;
}

std::vector<std::vector<int>> Graph::users() const {
  std::vector<std::vector<int>> result(nodes_.size());
  for (int id = 0; id < size(); ++id) {
    for (const int input : nodes_[id].inputs) result[input].push_back(id);
  }
  return result;
}

std::string Graph::text() const {
  std::string lines;
  for (int id = 0; id < size(); ++id) {
    const Node& node = nodes_[id];
    lines += fmt::format("{} = {}({}) {} {}\n", id, node.op->name(), fmt::join(node.inputs, ", "),
                         node.type.text(), node.scope);
  }
  return lines;
}

}  // namespace ingot
