// Most kernels are written once, as *workers* that run inside five generic loops,
// the *skeletons*. Each back end implements the skeletons (cpu/skeletons.h, cuda/skeletons.cuh),
// which own all indexing and threading. Their order of summation is fixed, so results are
// deterministic.
//
// A kernel is a struct of arguments, and a function `run<T>(on, kernel)` that calls skeletons. T is
// the storage type named by the kernel's `dtype`, or float if it has none. Where many sources
// include the arguments (X.h), the workers have their own header (X_workers.h) to limit
// recompilation.
//
//   map_channels<W>(on, args, extent)
//     W(args, sample, channel)      sets up for one pack of channels of one sample
//     w.load(row)                   reads; a GPU thread issues several before it uses the first
//     w.store(row, loaded)          computes and writes
//   reduce_channels<W>(on, args, extent)
//     w.terms(loaded)               returns Terms<W::kSums>, which are summed over a sample's rows
//     W::finish(args, sample, channel, totals)      runs once for each single channel
//   map_planes<W>(on, args, planes, count)
//     W(args, plane)                sets up; the plane is skipped if `w.active` exists and is false
//     w(i)                          handles item i of `count`
//   reduce_planes<W>(on, args, planes, count)
//     w(i)                          returns a W::Sum, which has `identity()` and `merge(other)`
//     w.finish(total)               runs once for each active plane
//   map_blocks<W>(on, args, blocks)
//     W(args, block)                sets up W::kThreads threads; skipped if `w.active` is false
//     w(phase, thread, shared)      runs for each of W::kPhases, with a barrier after each phase;
//                                   `shared` is the block's shared memory, a W::Shared
//
// `on.scratch<T>(count)` returns device memory that is valid until the kernel ends or rewinds.
#pragma once

#include <algorithm>

#include "kernels/core/pack.h"

namespace ingot::kernels {

// The shape of a channels-last tensor. Row `sample * voxels + voxel` holds `channels` values, a
// multiple of kChannelPack.
struct Extent {
  int samples;
  int64_t voxels;
  int channels;

  HOST_DEVICE int64_t rows() const { return samples * voxels; }
};

template <int Count>
struct Terms {
  Float8 of[Count];
};

template <int Count>
using Totals = std::array<double, Count>;

struct DoubleSum {
  double value;

  HOST_DEVICE static DoubleSum identity() { return {0}; }
  HOST_DEVICE void merge(const DoubleSum& other) { value += other.value; }
};

template <int Count>
struct DoubleSums {
  Totals<Count> of;

  HOST_DEVICE static DoubleSums identity() { return {}; }
  HOST_DEVICE void merge(const DoubleSums& other) {
    UNROLL
    for (int i = 0; i < Count; ++i) of[i] += other.of[i];
  }
};

// The base of a worker whose set-up only stores its constructor's arguments.
template <class Arguments>
struct WorkerBase {
  const Arguments& k;
  int sample;   // or the plane
  int channel;  // the first of the pack, in map_channels and reduce_channels

  HOST_DEVICE WorkerBase(const Arguments& arguments, int sample_index, int first_channel = 0)
      : k(arguments), sample(sample_index), channel(first_channel) {}
};

template <class Worker>
HOST_DEVICE bool is_active(const Worker& worker) {
  if constexpr (requires { worker.active; }) {
    return worker.active;
  } else {
    return true;
  }
}

// The base of each back end's Skeletons, which hands out scratch memory. A kernel first runs with
// no workspace. That run launches nothing, and only adds up the requests.
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(std::byte* workspace) : workspace_(workspace), measuring_(false) {}

  template <class T>
  T* scratch(int64_t count) {
    std::byte* start = measuring_ ? nullptr : workspace_ + used_;
    used_ += round_up(size_t(count) * sizeof(T), size_t{256});
    peak_ = std::max(peak_, used_);
    return reinterpret_cast<T*>(start);
  }
  // Lets later requests reuse all that was handed out since `used()` returned this value.
  void rewind(size_t used) { used_ = used; }
  bool measuring() const { return measuring_; }
  size_t used() const { return used_; }
  size_t peak() const { return peak_; }

 private:
  std::byte* workspace_ = nullptr;
  size_t used_ = 0, peak_ = 0;
  bool measuring_ = true;
};

}  // namespace ingot::kernels
