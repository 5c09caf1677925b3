// Where values come from and go to.
#pragma once

#include "engine/op.h"

namespace ingot::ops {

struct Read {
  static constexpr std::string_view name = "read";
  Variable variable;

  TensorType infer() const { return variable.type(); }
  Kernels lower(const Operand& /*y*/) const { return {}; }
};

// Usually free: the memory plan has the value computed in the variable.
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

// What the op of its input writes to `Operand::extra`, beside its own result.
struct ExtraResult {
  static constexpr std::string_view name = "extra_result";
  TensorType type;
  int index = 0;

  TensorType infer(const TensorType& /*first*/) const { return type; }
  Kernels lower(const Operand& /*y*/, const Operand& /*first*/) const { return {}; }
};

struct Zeros {
  static constexpr std::string_view name = "zeros";
  TensorType type;

  TensorType infer() const { return type; }
  Kernels lower(const Operand& y) const {
    return {kernels::CopyBytes{y.data, nullptr, type.bytes()}};
  }
};

}  // namespace ingot::ops
