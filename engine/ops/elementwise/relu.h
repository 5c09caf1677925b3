// ReLU, with optional dropout after it. The result's zeros serve as the mask, so the backward pass
// needs neither the input nor the random numbers.
#pragma once

#include "engine/ops/augment/whole_volume.h"
#include "kernels/conv/epilogue.h"

namespace ingot::ops {

inline kernels::ApplyEpilogue apply(const kernels::Epilogue& epilogue, const Operand& y,
                                    const Operand& x) {
  return {y.type.dtype, y.type.extent().rows(), y.type.pitch(), y.data, x.data, epilogue};
}

struct ReluGrad {
  static constexpr std::string_view name = "relu_grad";
  static constexpr OpTraits traits{.in_place = true};
  float scale;

  void add_to(kernels::Epilogue& epilogue, const Operand& y) const {
    epilogue.gate = y.data;
    epilogue.scale = scale;
  }

  TensorType infer(const TensorType& dy, const TensorType& y) const { return same_type(dy, y); }
  Kernels lower(const Operand& dx, const Operand& dy, const Operand& y) const {
    kernels::Epilogue epilogue;
    add_to(epilogue, y);
    return {apply(epilogue, dx, dy)};
  }
};

// With dropout, the second input is the sample's random key.
struct Relu {
  static constexpr std::string_view name = "relu";
  static constexpr OpTraits traits{.in_place = true};
  float dropout = 0;
  int dropout_layer = 0;

  float scale() const { return 1 / (1 - dropout); }
  void add_to(kernels::Epilogue& epilogue, const Operand& key) const {
    epilogue.relu = true;
    epilogue.key = key.as<kernels::SampleKey>();
    epilogue.dropout_layer = dropout_layer;
    epilogue.dropout_threshold = uint32_t(std::lround(dropout * 65536));
    epilogue.scale = scale();
  }

  TensorType infer(const TensorType& x, const TensorType& key = {}) const {
    require(x.is_activation() && key == (dropout > 0 ? key_type() : TensorType{}),
            "dropout, and only dropout, takes a key");
    return x;
  }
  Grads backward_from_result(Value dy, Value y) const { return {emit(ReluGrad{scale()}, dy, y)}; }
  Kernels lower(const Operand& y, const Operand& x, const Operand& key = {}) const {
    kernels::Epilogue epilogue;
    add_to(epilogue, key);
    return {apply(epilogue, y, x)};
  }
};

}  // namespace ingot::ops
