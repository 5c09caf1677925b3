// How thin convolutions divide their work. A *march* is a patch of 16 voxels along W by a few rows,
// swept through a range of depth slices. Its rows and slices are one dilation apart, so each slice
// is loaded once for all three taps in depth, and dilation costs nothing.
#pragma once

#include <algorithm>

#include "kernels/conv/convolution.h"
#include "kernels/cuda/instructions.cuh"

namespace ingot::cuda::thin {

constexpr int kTileWidth = 16;

struct March {
  int sample;
  Index3 first;
  int steps;  // slices to sweep; 0 if the march is outside the volume
};

struct Marches {
  int samples;
  Index3 size;
  Index3 dilation;
  int rows;
  int length;  // in slices

  // Picks the length with the lowest estimated time, when `warp_sets` marches run at once. Long
  // marches reload fewer halo slices, and short ones balance the load better.
  static Marches for_warp_sets(const kernels::Convolution& k, int rows, int warp_sets) {
    Marches best{k.samples, k.size, k.window.dilation, rows, 1};
    const auto time = [&](const Marches& m) {
      return int64_t{ceil_div(m.count(), warp_sets)} * (m.length + k.window.kernel[0]);
    };
    for (Marches other = best; other.length <= other.slices(); ++other.length) {
      if (time(other) <= time(best)) best = other;
    }
    return best;
  }

  HOST_DEVICE int slices() const { return ceil_div(size[0], dilation[0]); }
  HOST_DEVICE int row_groups() const { return ceil_div(size[1], dilation[1] * rows); }
  HOST_DEVICE int tiles() const { return ceil_div(size[2], kTileWidth); }
  HOST_DEVICE int phases(int axis) const { return std::min(dilation[axis], size[axis]); }
  HOST_DEVICE int count() const {
    return row_groups() * tiles() * phases(1) * phases(0) * ceil_div(slices(), length) * samples;
  }

  // Consecutive marches read overlapping rows, and so find them in L1.
  HOST_DEVICE March operator[](int index) const {
    const auto take = [&](int among) {
      const int taken = index % among;
      index /= among;
      return taken;
    };
    int h = take(row_groups()) * rows * dilation[1];
    const int w = take(tiles()) * kTileWidth;
    h += take(phases(1));
    int d = take(phases(0));
    d += take(ceil_div(slices(), length)) * length * dilation[0];
    const bool inside = d < size[0] && h < size[1];
    return {index, {d, h, w}, inside ? std::min(length, ceil_div(size[0] - d, dilation[0])) : 0};
  }

  // Returns a voxel's linear index in the batch, without a bounds check.
  HOST_DEVICE int row_of(int sample, const Index3& at) const {
    return ((sample * size[0] + at[0]) * size[1] + at[1]) * size[2] + at[2];
  }
};

struct Partition {
  Marches marches;
  int blocks;  // for each set of channels
};

// All blocks are resident at once, so those of different channels find each other's loads in L2.
inline Partition partition_work(const kernels::Convolution& k, int rows, int resident,
                                int channel_sets, int warp_sets) {
  const int blocks = std::max(resident / channel_sets, 1);
  const Marches marches = Marches::for_warp_sets(k, rows, blocks * warp_sets);
  return {marches, std::min(blocks, ceil_div(marches.count(), warp_sets))};
}

// The position of this thread in the fragments of `mma`.
struct Lane {
  int index = int(threadIdx.x) % kWarpLanes;
  int g = index / 4;
  int t = index % 4;
};

}  // namespace ingot::cuda::thin
