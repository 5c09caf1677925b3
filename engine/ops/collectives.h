// Ops that join the ranks of a run. The program gives them to its communicator; with none, a rank
// is alone, and they leave their input as it is.
//
// A loss is that of the whole batch, and the same on every rank. Each rank finds the gradient
// through its own samples, so the ranks' gradients are added, and uneven shares need no weights.
#pragma once

#include "engine/distributed/shard.h"
#include "engine/op.h"

namespace ingot::ops {

struct AllReduce {
  static constexpr std::string_view name = "all_reduce";
  static constexpr OpTraits traits{.in_place = true};
  bool in_bf16 = false;

  TensorType infer(const TensorType& x) const {
    require(x.dtype == DType::f32 && x.layout != Layout::dense, "it sums only packs of floats");
    return x;
  }
  // What follows is the same on every rank, and so is its gradient.
  Grads backward(Value dy, Value /*x*/) const { return {dy}; }
  Kernels lower(const Operand& y, const Operand& x) const {
    if (y.data == x.data) return {};
    return {kernels::CopyBytes{y.data, x.data, y.type.bytes()}};
  }
};

struct TakeSamples {
  static constexpr std::string_view name = "take_samples";
  Shard shard;

  TensorType infer(TensorType all) const {
    all.shape.front() = shard.count;
    return all;
  }
  Kernels lower(const Operand& y, const Operand& all) const {
    return {kernels::CopyBytes{y.data, all.data + all.type.bytes() / shard.total * shard.first,
                               y.type.bytes()}};
  }
};

// This rank's samples in their places in the whole batch, with zeros for the others.
struct PlaceSamples {
  static constexpr std::string_view name = "place_samples";
  Shard shard;

  TensorType infer(TensorType own) const {
    require(own.shape.size() > 1 && own.samples() == shard.count && shard.end() <= shard.total,
            "the samples are not this rank's share");
    own.shape.front() = shard.total;
    return own;
  }
  Grads backward(Value dy, Value /*own*/) const { return {emit(TakeSamples{shard}, dy)}; }
  Kernels lower(const Operand& y, const Operand& own) const {
    return {kernels::CopyBytes{y.data, nullptr, y.type.bytes()},
            kernels::CopyBytes{y.data + y.type.bytes() / shard.total * shard.first, own.data,
                               own.type.bytes()}};
  }
};

// For a few figures of each sample. Adding zeros is exact, so a sum is the only collective needed.
inline Value gather_samples(Value own, const Shard& shard) {
  return shard.whole() ? own : emit(AllReduce{}, emit(PlaceSamples{shard}, own));
}

// Starts the sum of a slice of the flat gradient. Its inputs are the gradients in that slice, and
// it relies on coming after their writes.
struct AllReduceBucket {
  static constexpr std::string_view name = "all_reduce_bucket";
  static constexpr OpTraits traits{.effect = true};
  Variable slice;
  bool in_bf16;

  TensorType infer(std::span<const TensorType> /*gradients*/) const { return {}; }
  Kernels lower(const Operand& /*y*/, std::span<const Operand> /*gradients*/) const { return {}; }
};

struct WaitForBuckets {
  static constexpr std::string_view name = "wait_for_buckets";
  static constexpr OpTraits traits{.effect = true};

  TensorType infer() const { return {}; }
  Kernels lower(const Operand& /*y*/) const { return {}; }
};

}  // namespace ingot::ops
