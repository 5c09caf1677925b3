// An op is a plain struct. Beside its attributes, it has these members:
//
//   static constexpr std::string_view name;
//   static constexpr OpTraits traits;                         optional
//   TensorType infer(const TensorType&... inputs) const;      checks shapes, returns the result's
//   Grads backward(Value dy, Value... inputs) const;          optional; emits the gradient's ops
//   Grads backward_from_result(Value dy, Value y) const;      optional; replaces `backward`
//   Kernels lower(const Operand& y, const Operand&... inputs) const;    returns its kernel calls
//
// `emit(op, inputs...)` appends the op to the graph of its inputs.
#pragma once

#include "engine/graph.h"
#include "kernels/core/kernel_call.h"

namespace ingot {

struct OpTraits {
  bool strided = false;         // its operands may be channel slices of wider tensors
  bool strided_first = false;   // only its first input may be such a slice
  bool in_place = false;        // its result may overwrite its first input
  bool cheap = false;           // recomputing its result is better than keeping it for long
  bool effect = false;          // it has side effects, and so is never pruned
  bool on_side_stream = false;  // may use the side stream: usually only the optimizer needs it
};

// A value with the address that the memory plan gave it. An absent optional input has null data.
struct Operand {
  TensorType type = {};
  std::byte* data = nullptr;
  int pitch = 0;
  // The addresses of the op's extra results (see ops::ExtraResult). Each is null if unused.
  std::array<std::byte*, 3> extra = {};

  kernels::Rows rows() const { return {data, pitch}; }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
  float* floats() const { return as<float>(); }
  float* extra_floats(int index = 0) const { return reinterpret_cast<float*>(extra.at(index)); }
};

// A gradient for each input, in order. An empty or omitted entry means no gradient.
using Grads = std::vector<Value>;
using Kernels = std::vector<kernels::KernelCall>;

// The type-erased op that a graph holds. The adapters below wrap an op's struct in it.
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

// Adapts an op with a fixed number of inputs, by unpacking each span into separate arguments.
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

// Adapts an op with a variable number of inputs, which takes the spans as they are.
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

// Returns the node's op if it has this type, and null otherwise.
template <class Definition>
const Definition* op_as(const Node& node) {
  const auto* op = dynamic_cast<const OpWith<Definition>*>(node.op.get());
  return op ? &op->definition : nullptr;
}

template <class Definition>
const Definition* made_by(Value value) {
  return op_as<Definition>(value.node());
}

// Lowers to a kernel that works only in place, copying x to y first unless they share memory.
inline Kernels overwriting(const Operand& y, const Operand& x, const kernels::KernelCall& kernel) {
  if (y.data == x.data) return {kernel};
  return {kernels::CopyBytes{y.data, x.data, y.type.bytes()}, kernel};
}

}  // namespace ingot
