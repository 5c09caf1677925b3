#pragma once

#include "engine/ops/whole_volume.h"

namespace ingot::ops {

// An attribute of the ops that can drop something. If they do, their last input is the key of the
// batch's first sample.
struct Drop {
  float probability = 0;
  int layer = 0;

  void check(const TensorType& key) const {
    require(key == (probability > 0 ? key_type() : TensorType{}),
            "dropout, and only dropout, takes a key");
  }
  kernels::Dropping with(const Operand& key) const {
    return {probability, layer, key.as<kernels::SampleKey>()};
  }
};

struct DropValues {
  static constexpr std::string_view name = "drop_values";
  static constexpr OpTraits traits = kElementwise;
  Drop values;

  TensorType infer(const TensorType& x, const TensorType& key) const {
    values.check(key);
    return same_type(x, x);
  }
  Grads backward(Value dy, Value /*x*/, Value key) const { return {emit(*this, dy, key)}; }
  Kernels lower(const Operand& y, const Operand& x, const Operand& key) const {
    return {
        kernels::DropValues{x.type.dtype, x.type.extent(), y.rows(), x.rows(), values.with(key)}};
  }
};

}  // namespace ingot::ops
