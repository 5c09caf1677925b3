#pragma once

#include "engine/ops/attention/transformer.h"
#include "kernels/attention/window_attention.h"

namespace ingot::ops {

struct WindowParams {
  Index3 window;
  Index3 shift;
  int heads;
  float scale;  // multiplies the query-key products

  TensorType table_type() const {
    return {DType::f32, {kernels::Windows{1, window, window, shift}.entries(), heads}};
  }
  kernels::AttentionInputs inputs(const Operand& qkv, const Operand& table) const {
    return {{qkv.type.samples(), qkv.type.size(), window, shift},
            heads,
            qkv.type.channels() / (3 * heads),
            scale,
            qkv.data,
            table.floats()};
  }
};

// The extra result is the gradient of the bias table.
struct AttentionGrad {
  static constexpr std::string_view name = "attention_grad";
  WindowParams params;

  TensorType infer(const TensorType& /*dy*/, const TensorType& qkv,
                   const TensorType& /*table*/) const {
    return qkv;
  }
  Kernels lower(const Operand& dx, const Operand& dy, const Operand& qkv,
                const Operand& table) const {
    return {kernels::AttentionGrad{dx.type.dtype, params.inputs(qkv, table), dy.data, dx.data,
                                   dx.extra_floats()}};
  }
};

// Swin's window attention. Takes the queries, keys and values, and the relative position biases.
struct Attention {
  static constexpr std::string_view name = "attention";
  WindowParams params;

  TensorType infer(const TensorType& qkv, const TensorType& table) const {
    require(qkv.is_activation() &&
                qkv.channels() % (3 * std::lcm(params.heads, kernels::kChannelPack)) == 0,
            "the channels do not make whole heads and packs");
    require(table == params.table_type(), "the table does not fit the window and the heads");
    require(volume(params.window) <= kernels::Windows::kMaxTokens &&
                qkv.extent().rows() <= INT32_MAX / params.heads,
            "there are too many tokens");
    for (int a = 0; a < 3; ++a) {
      require(qkv.size()[a] % params.window[a] == 0 && params.shift[a] >= 0 &&
                  params.shift[a] < params.window[a],
              "the windows do not tile the volume");
    }
    return qkv.with_channels(qkv.channels() / 3);
  }
  Grads backward(Value dy, Value qkv, Value table) const {
    const Value dx = emit(AttentionGrad{params}, dy, qkv, table);
    return {dx, emit(ExtraResult{table.type()}, dx)};
  }
  Kernels lower(const Operand& y, const Operand& qkv, const Operand& table) const {
    return {kernels::Attention{y.type.dtype, params.inputs(qkv, table), y.data}};
  }
};

}  // namespace ingot::ops
