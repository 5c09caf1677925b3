// Collective ops. Program runs them on its communicator. With a single rank there is none, and they
// leave their input unchanged.
//
// A loss is that of the global batch, and is the same on every rank. Each rank backpropagates
// through its own samples only, so gradients are summed, and uneven shards need no weighting.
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
  // Everything downstream is the same on every rank, and so dy needs no all-reduce.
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

// Scatters this rank's samples to their positions in the global batch, with zeros elsewhere.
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

// An all-gather for a few values per sample. Adding zeros is exact, so an all-reduce can do it.
inline Value gather_samples(Value own, const Shard& shard) {
  return shard.whole() ? own : emit(AllReduce{}, emit(PlaceSamples{shard}, own));
}

// Starts the all-reduce of one slice of the flat gradient buffer. Its inputs are the gradients in
// that slice, and it must be emitted after their writes.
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
