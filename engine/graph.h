// A program as a list of ops in the order in which they run. Each op gives one value.
#pragma once

#include <deque>

#include "engine/variable.h"

namespace ingot {

class Graph;
class Op;
struct Node;

// A node's result. A default one stands for "no value".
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
  // Checks the shapes. Without a scope, the node takes that of its parameters or its first input.
  Value add(std::shared_ptr<const Op> op, std::span<const Value> inputs);

  Value read(const Variable& variable);
  Value constant(HostTensor contents, Layout layout = Layout::dense);
  // `variable` holds `value` once the program has run.
  void write(Value value, const Variable& variable);
  Variable output(Value value);

  int size() const { return int(nodes_.size()); }
  const Node& operator[](int id) const { return nodes_[id]; }
  // The value of a variable that this graph reads, if it does.
  Value find(const Variable& variable);
  // For each value, the nodes that take it, in order.
  std::vector<std::vector<int>> users() const;
  std::string text() const;

  // The nodes from `first` to the latest are run again when the backward pass comes to them, so
  // that their values need not be kept until then.
  void recompute_in_backward(int first) { recomputed_[size() - 1] = first; }
  // The first node of each such run, by its last.
  const std::map<int, int>& recomputed() const { return recomputed_; }

  // Given to every new node until it is cleared.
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
