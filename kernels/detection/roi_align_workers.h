#pragma once

#include "kernels/detection/roi_align.h"

namespace ingot::kernels {

// These give the bound for a NaN, as fmaxf and fminf do, but are no library calls on a CPU.
HOST_DEVICE float at_least(float value, float bound) { return value > bound ? value : bound; }
HOST_DEVICE float at_most(float value, float bound) { return value < bound ? value : bound; }

// One axis of one region.
class RegionAxis {
 public:
  HOST_DEVICE RegionAxis(float low, float high, int pixels)
      : start_(low), bin_(at_least(high - low, 1) / kRegionSide), last_(float(pixels - 1)) {
    samples_ = ceilf(bin_);
    step_ = bin_ / samples_;
  }

  // The range of pixels that a bin may read. It is empty if the region is not finite.
  HOST_DEVICE int first_pixel(int bin) const {
    return int(at_least(at_most(floorf(edge(bin)), last_), 0));
  }
  HOST_DEVICE int end_pixel(int bin) const {
    const float reach = edge(bin + 1);
    return reach >= -1 && edge(bin) <= last_ + 1 ? int(at_most(at_least(reach, 0) + 1, last_)) + 1
                                                 : 0;
  }

  HOST_DEVICE float weight(int bin, int pixel) const {
    const float start = edge(bin);
    const auto at = float(pixel);
    const float first = at_least(floorf((at - 1 - start) / step_ - 0.5F), 0);
    float sum = 0;
    // If a bin has several samples, they are over half a pixel apart, so six cover all that can
    // touch one pixel.
    NO_UNROLL
    for (int i = 0; i < 6 && first + float(i) < samples_; ++i) {
      const float sample = start + (first + float(i) + 0.5F) * step_;
      if (sample >= -1 && sample <= last_ + 1)
        sum += at_least(1 - fabsf(at_most(at_least(sample, 0), last_) - at), 0);
    }
    return sum / samples_;
  }

 private:
  HOST_DEVICE float edge(int bin) const { return start_ + float(bin) * bin_; }

  float start_, bin_, last_, samples_, step_;
};

// A thread block computes one bin for up to eight packs. It divides the bin's rows among its
// threads, because a bin has hundreds of pixels when the region covers the whole map.
template <class T>
struct RoiAlignWorker {
  static constexpr int kPacks = 8;
  static constexpr int kShares = 8;
  static constexpr int kThreads = kPacks * kShares;
  static constexpr int kPhases = 2;
  struct Shared {
    Pack<float> sums[kThreads];
  };

  const RoiAlign& k;
  int first_channel;
  int row;  // of `bins`

  HOST_DEVICE static int tiles(const RoiAlign& k) {
    return ceil_div(k.channels, kPacks * kChannelPack);
  }
  HOST_DEVICE RoiAlignWorker(const RoiAlign& kernel, int block)
      : k(kernel), first_channel(block % tiles(k) * kPacks * kChannelPack), row(block / tiles(k)) {}

  HOST_DEVICE Float8 share_of_bin(int share, int channel) const {
    const auto [slot, i, j] = unflatten(row, {0, kRegionSide, kRegionSide});
    const Rectangle region = k.regions[slot];
    const RegionAxis down(region.top, region.bottom, k.grid.height);
    const RegionAxis across(region.left, region.right, k.grid.width);
    const Column<T> map(k.map, channel);
    const int64_t sample = int64_t{slot / k.grid.slots} * k.grid.cells();
    Float8 sum{};
    for (int y = down.first_pixel(i) + share; y < down.end_pixel(i); y += kShares) {
      Float8 along{};
      for (int x = across.first_pixel(j); x < across.end_pixel(j); ++x)
        along = along + map.load(sample + (y * k.grid.width + x)).widen() * across.weight(j, x);
      sum = sum + along * down.weight(i, y);
    }
    return sum;
  }
  HOST_DEVICE void operator()(int phase, int thread, Shared& shared) const {
    const int channel = first_channel + thread % kPacks * kChannelPack;
    if (channel >= k.channels) return;
    if (phase == 0) {
      shared.sums[thread] = Pack<float>::narrow(share_of_bin(thread / kPacks, channel));
    } else if (thread < kPacks) {
      Float8 sum{};
      UNROLL
      for (int share = 0; share < kShares; ++share)
        sum = sum + shared.sums[share * kPacks + thread].widen();
      Column<T>(k.bins, channel).store(row, sum);
    }
  }
};

template <class T>
void run(auto& on, const RoiAlign& k) {
  map_blocks<RoiAlignWorker<T>>(on, k,
                                k.grid.all_slots() * kRegionBins * RoiAlignWorker<T>::tiles(k));
}

template <class T>
struct RoiAlignGradWorker {
  const RoiAlignGrad& k;
  int sample;
  Column<T> bins, map, other;

  HOST_DEVICE RoiAlignGradWorker(const RoiAlignGrad& kernel, int own_sample, int channel)
      : k(kernel),
        sample(own_sample),
        bins(k.bins, channel),
        map(k.map, channel),
        other(k.other, channel) {}

  HOST_DEVICE static bool reaches(float low, float high, int pixel) {
    return float(pixel) >= low - 1 && float(pixel) <= at_least(high, low + 1) + 1;
  }
  HOST_DEVICE Float8 from_region(int slot, int y, int x) const {
    const Rectangle region = k.regions[slot];
    const RegionAxis down(region.top, region.bottom, k.grid.height);
    const RegionAxis across(region.left, region.right, k.grid.width);
    Float8 sum{};
    NO_UNROLL
    for (int i = 0; i < kRegionSide; ++i) {
      if (y < down.first_pixel(i) || y >= down.end_pixel(i)) continue;
      const float of_row = down.weight(i, y);
      NO_UNROLL
      for (int j = 0; j < kRegionSide; ++j) {
        if (x < across.first_pixel(j) || x >= across.end_pixel(j)) continue;
        sum = sum + bins.load(slot * kRegionBins + i * kRegionSide + j).widen() *
                        (of_row * across.weight(j, x));
      }
    }
    return sum;
  }
  HOST_DEVICE Pack<T> load(int64_t row) const { return other ? other.load(row) : Pack<T>{}; }
  HOST_DEVICE void store(int64_t row, const Pack<T>& added) const {
    const auto [own, y, x] = unflatten(row, {0, k.grid.height, k.grid.width});
    Float8 sum = added.widen();
    for (int slot = sample * k.grid.slots; slot < (sample + 1) * k.grid.slots; ++slot) {
      const Rectangle& region = k.regions[slot];
      if (reaches(region.top, region.bottom, y) && reaches(region.left, region.right, x))
        sum = sum + from_region(slot, y, x);
    }
    map.store(row, sum);
  }
};

template <class T>
void run(auto& on, const RoiAlignGrad& k) {
  map_channels<RoiAlignGradWorker<T>>(on, k, Extent{k.grid.samples, k.grid.cells(), k.channels});
}

}  // namespace ingot::kernels
