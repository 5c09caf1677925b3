// A reduction over each voxel's channels, as in a softmax or an arg-max, built on the skeletons.
//
//   reduce_rows<W>(on, args, extent)
//     W(args, sample)               sets up for one sample
//     w.term(row, channel)          returns one pack's W::Sum, which has `merge(other)`
//     w.finish(row, total)          runs once for each row, if W defines it
//     w.store(row, channel, total)  otherwise runs for each pack of the row
#pragma once

#include <algorithm>

#include "kernels/core/skeletons.h"

namespace ingot::kernels {

template <class Arguments>
struct RowReduction {
  static constexpr int kThreads = 256;

  Arguments arguments;
  Extent extent;

  // Four packs are 64 bytes in bf16, so a row's threads use whole memory transactions.
  HOST_DEVICE int threads_per_row() const { return extent.channels < 4 * kChannelPack ? 2 : 4; }
  HOST_DEVICE int block_rows() const { return kThreads / threads_per_row(); }
  HOST_DEVICE int sample_blocks() const {
    return int(ceil_div<int64_t>(extent.voxels, block_rows()));
  }
};

template <class Worker, class Sum>
HOST_DEVICE void use_row_total(const Worker& worker, int64_t row, const Sum& total, int channel,
                               int step, int channels) {
  if constexpr (requires { worker.finish(row, total); }) {
    if (channel == 0) worker.finish(row, total);
  } else {
    for (; channel < channels; channel += step) worker.store(row, channel, total);
  }
}

// The worker for rows of a single pack, which most data sets have: each thread takes a whole row.
template <class Worker, class Arguments>
struct OnePackRows {
  Worker worker;
  int64_t first_row;

  HOST_DEVICE OnePackRows(const RowReduction<Arguments>& k, int sample)
      : worker(k.arguments, sample), first_row(sample * k.extent.voxels) {}
  HOST_DEVICE void operator()(int64_t voxel) const {
    const int64_t row = first_row + voxel;
    use_row_total(worker, row, worker.term(row, 0), 0, kChannelPack, kChannelPack);
  }
};

// The worker for rows of several packs. Neighbouring threads share a row, so that their accesses
// are coalesced.
template <class Worker, class Arguments>
struct SharedRows {
  static constexpr int kThreads = RowReduction<Arguments>::kThreads;
  static constexpr int kPhases = 2;
  using Shared = std::array<typename Worker::Sum, kThreads>;

  const RowReduction<Arguments>& k;
  int sample;
  int64_t first_voxel;
  Worker worker;

  HOST_DEVICE SharedRows(const RowReduction<Arguments>& kernel, int block)
      : k(kernel),
        sample(block / k.sample_blocks()),
        first_voxel(int64_t{block % k.sample_blocks()} * k.block_rows()),
        worker(k.arguments, sample) {}
  HOST_DEVICE void operator()(int phase, int thread, Shared& shares) const {
    const int sharers = k.threads_per_row(), share = thread % sharers,
              step = sharers * kChannelPack;
    const int64_t voxel = first_voxel + thread / sharers, row = sample * k.extent.voxels + voxel;
    if (voxel >= k.extent.voxels) return;
    if (phase == 0) {
      auto sum = worker.term(row, share * kChannelPack);
      for (int channel = share * kChannelPack + step; channel < k.extent.channels; channel += step)
        sum.merge(worker.term(row, channel));
      shares[thread] = sum;
      return;
    }
    auto total = shares[thread - share];
    for (int other = 1; other < sharers; ++other) total.merge(shares[thread - share + other]);
    use_row_total(worker, row, total, share * kChannelPack, step, k.extent.channels);
  }
};

template <class Worker, class Arguments>
void reduce_rows(auto& on, const Arguments& arguments, const Extent& extent) {
  const RowReduction<Arguments> k{arguments, extent};
  if (extent.channels == kChannelPack)
    return map_planes<OnePackRows<Worker, Arguments>>(on, k, extent.samples, extent.voxels);
  map_blocks<SharedRows<Worker, Arguments>>(on, k, extent.samples * k.sample_blocks());
}

}  // namespace ingot::kernels
