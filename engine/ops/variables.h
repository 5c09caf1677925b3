// Ops that do no arithmetic: they read, write, forward or wait for values.
#pragma once

#include "engine/op.h"
#include "kernels/layout/next_row.h"

namespace ingot::ops {

struct Read {
  static constexpr std::string_view name = "read";
  Variable variable;

  TensorType infer() const { return variable.type(); }
  Kernels lower(const Operand& /*y*/) const { return {}; }
};

// Usually launches nothing, because the memory plan computes the value directly in the variable.
struct Write {
  static constexpr std::string_view name = "write";
  static constexpr OpTraits traits{.effect = true};
  Variable variable;

  TensorType infer(const TensorType& x) const {
    require(x == variable.type(), "the variable is {}", variable.type().text());
    return {};
  }
  Kernels lower(const Operand& /*y*/, const Operand& x) const {
    if (x.data == variable.address()) return {};
    return {kernels::CopyBytes{variable.address(), x.data, x.type.bytes()}};
  }
};

// A further result of the op that produces its input. That op writes it to `Operand::extra[index]`.
struct ExtraResult {
  static constexpr std::string_view name = "extra_result";
  TensorType type;
  int index = 0;

  TensorType infer(const TensorType& /*first*/) const { return type; }
  Kernels lower(const Operand& /*y*/, const Operand& /*first*/) const { return {}; }
};

// Returns its input and stops the gradient.
struct Detach {
  static constexpr std::string_view name = "detach";
  static constexpr OpTraits traits{.in_place = true};

  TensorType infer(const TensorType& x) const { return x; }
  Grads backward(Value /*dy*/, Value /*x*/) const { return {}; }
  Kernels lower(const Operand& y, const Operand& x) const {
    if (y.data == x.data) return {};
    return {kernels::CopyBytes{y.data, x.data, y.type.bytes()}};
  }
};

// Copies the row of a table that a cursor points to, and advances the cursor.
struct NextRow {
  static constexpr std::string_view name = "next_row";
  TensorType row;

  TensorType infer(const TensorType& table, const TensorType& cursor) const {
    require(table.bytes() % row.bytes() == 0 && cursor == TensorType{DType::i64, {1}},
            "the inputs are not whole rows and a cursor");
    return row;
  }
  Kernels lower(const Operand& y, const Operand& table, const Operand& cursor) const {
    return {kernels::NextRow{int64_t(row.bytes()), y.data, table.data, cursor.as<int64_t>()}};
  }
};

struct Zeros {
  static constexpr std::string_view name = "zeros";
  static constexpr OpTraits traits{.on_side_stream = true};
  TensorType type;

  TensorType infer() const { return type; }
  Kernels lower(const Operand& y) const {
    return {kernels::CopyBytes{y.data, nullptr, type.bytes()}};
  }
};

// Puts the op that produces its first input on the side stream, and marks where the main stream
// waits for it. The other inputs are everything that the op reads or writes, so that the memory
// plan cannot reuse them before then.
struct StreamWait {
  static constexpr std::string_view name = "stream_wait";
  static constexpr OpTraits traits{.strided = true, .effect = true};

  TensorType infer(std::span<const TensorType> /*inputs*/) const { return {}; }
  Kernels lower(const Operand& /*y*/, std::span<const Operand> /*inputs*/) const { return {}; }
};

}  // namespace ingot::ops
