#pragma once

#include "engine/op.h"

namespace ingot::ops {

// Puts the op of its first input on the device's side queue, and marks where that must have ended.
// Its other inputs are all that the op reads or writes, so that they keep their memory until then.
struct StreamWait {
  static constexpr std::string_view name = "stream_wait";
  static constexpr OpTraits traits{.strided = true, .effect = true};

  TensorType infer(std::span<const TensorType> /*inputs*/) const { return {}; }
  Kernels lower(const Operand& /*y*/, std::span<const Operand> /*inputs*/) const { return {}; }
};

}  // namespace ingot::ops
