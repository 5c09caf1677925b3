// How thin convolutions cut a batch. A *march* is 16 voxels along W, in a few rows, through a run
// of slices. Its rows and its slices are a dilation apart, so they share their neighbours: a slice
// is loaded once for its three taps, and dilation costs nothing.
#pragma once

#include <algorithm>

#include "kernels/conv/convolution.h"
#include "kernels/cuda/instructions.cuh"

namespace ingot::cuda::thin {

constexpr int kTileWidth = 16;

struct March {
  int sample;
  Index3 first;
  int steps;  // 0 if it lies outside
};

struct Marches {
  int samples;
  Index3 size;
  Index3 dilation;
  int rows;
  int length;  // in slices

  // Long marches reload fewer slices at their ends, and short ones share out better.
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

  // Neighbouring indices share rows, and so find them in L1.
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

  // Its place in the batch, whether or not it is inside.
  HOST_DEVICE int row_of(int sample, const Index3& at) const {
    return ((sample * size[0] + at[0]) * size[1] + at[1]) * size[2] + at[2];
  }
};

struct Sharing {
  Marches marches;
  int blocks;  // for each set of channels
};

// All blocks are resident at once, so those of different channels find each other's loads in L2.
inline Sharing share_out(const kernels::Convolution& k, int rows, int resident, int channel_sets,
                         int warp_sets) {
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
