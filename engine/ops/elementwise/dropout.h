#pragma once

#include "engine/ops/augment/whole_volume.h"
#include "kernels/elementwise/residual.h"

namespace ingot::ops {

// An attribute of the ops that support dropout. If the probability is above 0, the op's last input
// is the random key of the batch's first sample.
struct DropoutSpec {
  float probability = 0;
  int layer = 0;

  void check(const TensorType& key) const {
    require(key == (probability > 0 ? key_type() : TensorType{}),
            "dropout, and only dropout, takes a key");
  }
  kernels::DropoutMask with(const Operand& key) const {
    return {probability, layer, key.as<kernels::SampleKey>()};
  }
};

struct Dropout {
  static constexpr std::string_view name = "dropout";
  static constexpr OpTraits traits = kElementwise;
  DropoutSpec values;

  TensorType infer(const TensorType& x, const TensorType& key) const {
    values.check(key);
    return same_type(x, x);
  }
  Grads backward(Value dy, Value /*x*/, Value key) const { return {emit(*this, dy, key)}; }
  Kernels lower(const Operand& y, const Operand& x, const Operand& key) const {
    return {kernels::Dropout{x.type.dtype, x.type.extent(), y.rows(), x.rows(), values.with(key)}};
  }
};

}  // namespace ingot::ops
