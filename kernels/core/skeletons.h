// Every kernel but convolution is written once, as *workers* that run inside five skeletons. Each
// back end implements the skeletons (cpu/skeletons.h, cuda/skeletons.cuh), and with them all
// indexing, threading and order of summation. That order is fixed, so results repeat to the bit.
//
// A kernel is a struct of arguments, and a function `run<T>(on, kernel)` that calls skeletons. T is
// the storage type named by the kernel's `dtype`, or float if it has none.
//
//   map_channels<W>(on, args, extent)
//     W(args, sample, channel)      sets up for one pack of channels of one sample
//     w.load(row)                   reads; a GPU thread issues several before it uses the first
//     w.store(row, loaded)          computes and writes
//   reduce_channels<W>(on, args, extent)
//     w.terms(loaded)               gives Terms<W::kSums>, which are summed over the sample's rows
//     W::finish(args, sample, channel, totals)      runs once for each single channel
//   map_planes<W>(on, args, planes, count)
//     W(args, plane)                sets up; the plane is skipped if `w.active` exists and is false
//     w(i)                          handles item i of `count`
//   reduce_planes<W>(on, args, planes, count)
//     w(i)                          gives a W::Sum, which has `identity()` and `merge(other)`
//     w.finish(total)               runs once for each active plane
//   map_blocks<W>(on, args, teams)
//     W(args, team)                 sets up W::kThreads threads, unless `w.active` is false
//     w(phase, thread, shared)      runs for each of W::kPhases, and sees in its team's W::Shared
//                                   what earlier phases wrote
//
// `on.scratch<T>(count)` lends memory until the kernel ends.
#pragma once

#include "kernels/core/pack.h"

namespace ingot::kernels {

// Row `sample * voxels + voxel` holds `channels` values, a multiple of kChannelPack.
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

template <class Worker>
HOST_DEVICE bool is_active(const Worker& worker) {
  if constexpr (requires { worker.active; }) {
    return worker.active;
  } else {
    return true;
  }
}

// The part of a back end's skeletons that hands out scratch memory. A kernel is first run with no
// workspace, which launches nothing and only adds up what it asks for.
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(std::byte* workspace) : workspace_(workspace), measuring_(false) {}

  template <class T>
  T* scratch(int64_t count) {
    std::byte* start = measuring_ ? nullptr : workspace_ + used_;
    used_ += round_up(size_t(count) * sizeof(T), size_t{256});
    return reinterpret_cast<T*>(start);
  }
  bool measuring() const { return measuring_; }
  size_t used() const { return used_; }

 private:
  std::byte* workspace_ = nullptr;
  size_t used_ = 0;
  bool measuring_ = true;
};

}  // namespace ingot::kernels
