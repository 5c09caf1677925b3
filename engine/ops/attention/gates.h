// The broadcasts and pooling of channel and spatial attention. See kernels/attention/gates.h.
#pragma once

#include "engine/ops/elementwise/elementwise.h"
#include "engine/ops/pooling/global_avg_pool.h"
#include "kernels/attention/gates.h"

namespace ingot::ops {

// Adds each sample's one-voxel `shift` to all of its voxels.
struct AddToVoxels {
  static constexpr std::string_view name = "add_to_voxels";
  static constexpr OpTraits traits = kElementwise;

  TensorType infer(const TensorType& x, const TensorType& shift) const {
    require(shift == one_voxel_of(x), "the shift does not fit");
    return x;
  }
  Grads backward(Value dy, Value x, Value /*shift*/) const {
    return {dy, emit(Scale{float(volume(x.type().size()))}, emit(GlobalAvgPool{}, dy))};
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& shift) const {
    return {kernels::Broadcast{x.type.dtype, kernels::Broadcast::Kind::add_to_channels,
                               x.type.extent(), y.rows(), x.rows(), shift.rows()}};
  }
};

struct GateGrad {
  static constexpr std::string_view name = "gate_grad";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& /*dy*/, const TensorType& /*x*/,
                   const TensorType& logits) const {
    return logits;
  }
  Kernels lower(const Operand& y, const Operand& dy, const Operand& x,
                const Operand& logits) const {
    return {kernels::GateGrad{x.type.dtype, logits.type != one_voxel_of(x.type), x.type.extent(),
                              y.rows(), dy.rows(), x.rows(), logits.rows()}};
  }
};

// x * sigmoid(logits). The logits have either one voxel or one channel, and are broadcast.
struct Gate {
  static constexpr std::string_view name = "gate";
  static constexpr OpTraits traits = kElementwise;

  TensorType infer(const TensorType& x, const TensorType& logits) const {
    require(logits == one_voxel_of(x) || logits == x.with_channels(1), "the logits do not fit");
    return x;
  }
  Grads backward(Value dy, Value x, Value logits) const {
    const Value logits_grad = emit(GateGrad{}, dy, x, logits);
    return {emit(*this, dy, logits), logits_grad};
  }
  Kernels lower(const Operand& y, const Operand& x, const Operand& logits) const {
    using enum kernels::Broadcast::Kind;
    return {kernels::Broadcast{x.type.dtype,
                               logits.type == one_voxel_of(x.type) ? gate_channels : gate_voxels,
                               x.type.extent(), y.rows(), x.rows(), logits.rows()}};
  }
};

struct ChannelPoolGrad {
  static constexpr std::string_view name = "channel_pool_grad";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& /*dy*/, const TensorType& x) const { return x; }
  Kernels lower(const Operand& dx, const Operand& dy, const Operand& x) const {
    return {kernels::ChannelPool{x.type.dtype, x.type.extent().rows(), x.type.channels(), x.rows(),
                                 dy.rows(), dx.rows()}};
  }
};

// Reduces the channels to two: their maximum and their mean.
struct ChannelPool {
  static constexpr std::string_view name = "channel_pool";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& x) const { return x.with_channels(2); }
  Grads backward(Value dy, Value x) const { return {emit(ChannelPoolGrad{}, dy, x)}; }
  Kernels lower(const Operand& y, const Operand& x) const {
    return {kernels::ChannelPool{x.type.dtype, x.type.extent().rows(), x.type.channels(), x.rows(),
                                 y.rows()}};
  }
};

struct GlobalMaxPoolGrad {
  static constexpr std::string_view name = "global_max_pool_grad";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& /*dy*/, const TensorType& x) const { return x; }
  Kernels lower(const Operand& dx, const Operand& dy, const Operand& x) const {
    return {kernels::GlobalMaxPool{x.type.dtype, x.type.extent(), x.rows(), dy.rows(), dx.rows()}};
  }
};

struct GlobalMaxPool {
  static constexpr std::string_view name = "global_max_pool";
  static constexpr OpTraits traits{.strided = true};

  TensorType infer(const TensorType& x) const { return one_voxel_of(x); }
  Grads backward(Value dy, Value x) const { return {emit(GlobalMaxPoolGrad{}, dy, x)}; }
  Kernels lower(const Operand& y, const Operand& x) const {
    return {kernels::GlobalMaxPool{x.type.dtype, x.type.extent(), x.rows(), y.rows()}};
  }
};

}  // namespace ingot::ops
