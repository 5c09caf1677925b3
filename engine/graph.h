// A computation graph: a list of ops in execution order, each of which produces one value.
#pragma once

#include <deque>

#include "engine/variable.h"

namespace ingot {

class Graph;
class Op;
struct Node;

// A handle to a node's result. A default-constructed Value is empty, and means "no value".
struct Value {
  Graph* graph = nullptr;
  int id = -1;

  const Node& node() const;
  const TensorType& type() const;
  Value input(int index) const;

  explicit operator bool() const { return graph != nullptr; }
  bool operator==(const Value&) const = default;
};

struct Node {
  std::shared_ptr<const Op> op;
  std::vector<int> inputs;
  TensorType type;
  std::string scope;  // the layer that it belongs to, for errors and profiles
};

class Graph {
 public:
  // Appends a node and infers its type. If no scope is set, the node takes that of its first
  // parameter, or else that of its first input.
  Value add(std::shared_ptr<const Op> op, std::span<const Value> inputs);

  Value read(const Variable& variable);
  Value constant(HostTensor contents, Layout layout = Layout::dense);
  // Stores `value` in `variable` each time the program runs.
  void write(Value value, const Variable& variable);
  // Writes `value` to a new variable, and returns that.
  Variable output(Value value);

  int size() const { return int(nodes_.size()); }
  const Node& operator[](int id) const { return nodes_[id]; }
  // Returns the node that reads `variable`, or an empty value if there is none.
  Value find(const Variable& variable);
  // Returns the consumers of each node, in execution order.
  std::vector<std::vector<int>> users() const;
  std::string text() const;

  // Activation checkpointing: the backward pass runs the nodes from `first` to the latest again, so
  // that their results need not be kept until then.
  void recompute_in_backward(int first) { recomputed_[size() - 1] = first; }
  // Maps the last node of each checkpointed range to its first.
  const std::map<int, int>& recomputed() const { return recomputed_; }

  // Sets the scope of all new nodes, until it is set to empty.
  void set_scope(std::string scope) { scope_ = std::move(scope); }

 private:
  std::string scope_for(std::span<const Value> inputs) const;

  std::deque<Node> nodes_;  // a deque, so that a reference to a type survives new nodes
  std::map<Variable, int> reads_;
  std::map<int, int> recomputed_;
  std::string scope_;
};

inline const Node& Value::node() const { return (*graph)[id]; }
inline const TensorType& Value::type() const { return node().type; }
inline Value Value::input(int index) const { return {graph, node().inputs.at(index)}; }

}  // namespace ingot
