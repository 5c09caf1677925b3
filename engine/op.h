// An op is a plain struct. Beside its attributes it has
//
//   static constexpr std::string_view name;
//   static constexpr OpTraits traits;                             (optional)
//   TensorType infer(const TensorType&... inputs) const;          the shape rule
//   Grads backward(Value dy, Value... inputs) const;              more graph (optional)
//   Grads backward_from_result(Value dy, Value y) const;          or that, from its result
//   Kernels lower(const Operand& y, const Operand&... inputs) const;
//
// and `emit(op, inputs...)` adds it to its inputs' graph.
#pragma once

#include "engine/graph.h"
#include "kernels/core/kernel_call.h"

namespace ingot {

struct OpTraits {
  bool strided = false;        // its operands may be some channels of a wider tensor
  bool strided_first = false;  // that holds only for its first input
  bool in_place = false;       // its result may take the memory of its first input
  bool cheap = false;          // better run twice than have its result kept for long
  bool effect = false;         // it changes variables, and so is never pruned
  bool on_side_stream =
      false;  // usually only the optimizer takes its result, so nothing waits for it
};

// A value, with the address that the memory plan gave it.
struct Operand {
  TensorType type = {};
  std::byte* data = nullptr;
  int pitch = 0;
  std::array<std::byte*, 3> extra = {};  // for an op's further results, if anything takes them

  kernels::Rows rows() const { return {data, pitch}; }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
  float* floats() const { return as<float>(); }
  float* extra_floats(int index = 0) const { return reinterpret_cast<float*>(extra.at(index)); }
};

// One for each input, in order. Those that are left out or empty have no gradient.
using Grads = std::vector<Value>;
using Kernels = std::vector<kernels::KernelCall>;

class Op {
 public:
  virtual ~Op() = default;
  virtual std::string_view name() const = 0;
  virtual OpTraits traits() const = 0;
  virtual TensorType infer(std::span<const TensorType> inputs) const = 0;
  virtual Grads backward(Value dy, Value y, std::span<const Value> inputs) const = 0;
  virtual Kernels lower(const Operand& y, std::span<const Operand> inputs) const = 0;
};

template <class Definition>
class OpWith : public Op {
 public:
  explicit OpWith(Definition attributes) : definition(std::move(attributes)) {}

  std::string_view name() const override { return Definition::name; }
  OpTraits traits() const override {
    if constexpr (requires { Definition::traits; }) return Definition::traits;
    return {};
  }
  Grads backward([[maybe_unused]] Value dy, [[maybe_unused]] Value y,
                 std::span<const Value> /*inputs*/) const override {
    if constexpr (requires { &Definition::backward_from_result; }) {
      return definition.backward_from_result(dy, y);
    } else {
      throw std::logic_error(fmt::format("{} has no gradient rule", Definition::name));
    }
  }

  Definition definition;
};

// Spreads the lists of inputs over a definition's parameters.
template <class Definition, size_t... I>
class OpAdapter final : public OpWith<Definition> {
 public:
  using OpWith<Definition>::OpWith;

  TensorType infer([[maybe_unused]] std::span<const TensorType> inputs) const override {
    return this->definition.infer(inputs[I]...);
  }
  Grads backward(Value dy, [[maybe_unused]] Value y, std::span<const Value> inputs) const override {
    if constexpr (requires { &Definition::backward; }) {
      return this->definition.backward(dy, inputs[I]...);
    } else {
      return OpWith<Definition>::backward(dy, y, inputs);
    }
  }
  Kernels lower(const Operand& y, [[maybe_unused]] std::span<const Operand> inputs) const override {
    return this->definition.lower(y, inputs[I]...);
  }
};

// For a definition that takes the lists as they are, since their length varies.
template <class Definition>
class ListAdapter final : public OpWith<Definition> {
 public:
  using OpWith<Definition>::OpWith;

  TensorType infer(std::span<const TensorType> inputs) const override {
    return this->definition.infer(inputs);
  }
  Kernels lower(const Operand& y, std::span<const Operand> inputs) const override {
    return this->definition.lower(y, inputs);
  }
};

template <class Definition>
Value emit_list(Definition definition, std::span<const Value> inputs) {
  return inputs.front().graph->add(
      std::make_shared<const ListAdapter<Definition>>(std::move(definition)), inputs);
}

template <class Definition, std::same_as<Value>... Inputs>
Value emit_in(Graph& graph, Definition definition, Inputs... inputs) {
  const auto op = [&]<size_t... I>(std::index_sequence<I...>) {
    return std::make_shared<const OpAdapter<Definition, I...>>(std::move(definition));
  }(std::index_sequence_for<Inputs...>());
  return graph.add(op, std::array<Value, sizeof...(Inputs)>{inputs...});
}

template <class Definition, std::same_as<Value>... Rest>
Value emit(Definition definition, Value first, Rest... rest) {
  return emit_in(*first.graph, std::move(definition), first, rest...);
}

// The node's attributes if it is such an op, or else null.
template <class Definition>
const Definition* op_as(const Node& node) {
  const auto* op = dynamic_cast<const OpWith<Definition>*>(node.op.get());
  return op ? &op->definition : nullptr;
}

template <class Definition>
const Definition* made_by(Value value) {
  return op_as<Definition>(value.node());
}

// For a kernel that works only in place: copies x to y first, unless they are the same memory.
inline Kernels overwriting(const Operand& y, const Operand& x, const kernels::KernelCall& kernel) {
  if (y.data == x.data) return {kernel};
  return {kernels::CopyBytes{y.data, x.data, y.type.bytes()}, kernel};
}

}  // namespace ingot
