// Sliding-window inference: cropping windows from a volume, blending their logits, and labelling
// the result.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/core/skeletons.h"

namespace ingot::kernels {

// The mirrored axes of up to eight test-time augmentation passes over one window. They are packed
// into a word, because a GPU would put a dynamically indexed array in local memory.
struct Mirrorings {
  int count = 0;
  uint32_t packed = 0;

  void add(unsigned axes) { packed |= axes << 4 * count++; }
  HOST_DEVICE unsigned operator[](int pass) const { return packed >> 4 * pass & 7U; }
};

// Crops a window from float planes [channels, size], as one mirrored sample for each pass. Voxels
// outside the planes are zero. With `classes`, one more plane holds labels, which become a one-hot
// channel for each label from 1 up.
struct CropWindow {
  static constexpr std::string_view name = "crop_window";
  DType dtype;
  int channels;
  Index3 size, start, patch;
  Mirrorings passes;
  Rows y;
  const float* planes;
  int classes = 0;
};

template <class T>
struct CropWindowWorker {
  const CropWindow& k;
  int pass, first;

  HOST_DEVICE CropWindowWorker(const CropWindow& kernel, int sample, int channel)
      : k(kernel), pass(sample), first(channel) {}
  HOST_DEVICE Float8 load(int64_t row) const {
    Index3 at = mirrored(unflatten(row - pass * volume(k.patch), k.patch), k.patch, k.passes[pass]);
    UNROLL
    for (int a = 0; a < 3; ++a) at[a] += k.start[a];
    Float8 values{};
    if (!contains(k.size, at)) return values;
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) {
      if (first + i >= k.channels + k.classes) continue;
      const int plane = std::min(first + i, k.channels);
      const float value = k.planes[plane * volume(k.size) + flatten(at, k.size)];
      values[i] = plane < k.channels ? value : float(value == float(first + i - plane + 1));
    }
    return values;
  }
  HOST_DEVICE void store(int64_t row, const Float8& values) const {
    Column<T>(k.y, first).store(row, values);
  }
};

template <class T>
void run(auto& on, const CropWindow& k) {
  const Extent extent{k.passes.count, volume(k.patch),
                      round_up(k.channels + k.classes, kChannelPack)};
  map_channels<CropWindowWorker<T>>(on, k, extent);
}

// A ring buffer of blended logits, channels last, for some rows of a volume. Slice d is stored at d
// % size[0].
struct LogitRing {
  float* sums;
  Index3 size;
  int first_row;
  int outputs;

  HOST_DEVICE int pitch() const { return round_up(outputs, kChannelPack); }
  HOST_DEVICE float* at(int slice, int row, int column) const {
    return sums + flatten({slice % size[0], row - first_row, column}, size) * pitch();
  }
};

// Undoes each pass's mirror, and adds its weighted logits to the ring. The passes are added one by
// one, so no sum depends on how they were batched.
struct BlendWindow {
  static constexpr std::string_view name = "blend_window";
  DType dtype;
  Index3 start, patch;
  Index3 first, count;  // the part of the window that lies in the ring
  Mirrorings passes;
  unsigned swapping_axes;   // mirroring these axes swaps left and right
  const int32_t* opposite;  // each output's left-right partner, padded like the channels
  float share;              // the weight of one pass in the mean
  std::array<const float*, 3> weights;  // along each axis of the window
  Rows logits;
  LogitRing ring;
};

template <class T>
struct BlendWindowWorker : WorkerBase<BlendWindow> {
  using WorkerBase::WorkerBase;
  struct Loaded {
    Float8 sum;
    float* place;
  };

  HOST_DEVICE Float8 logits_of(int pass, const Index3& at) const {
    const unsigned axes = k.passes[pass];
    const T* row = Column<T>(k.logits, 0)
                       .at(pass * volume(k.patch) + flatten(mirrored(at, k.patch, axes), k.patch));
    if ((axes & k.swapping_axes) == 0) return load8(row + channel);
    Float8 swapped;
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) swapped[i] = float(row[k.opposite[channel + i]]);
    return swapped;
  }
  HOST_DEVICE Loaded load(int64_t voxel) const {
    Index3 at = unflatten(voxel, k.count);
    float weight = k.share;
    UNROLL
    for (int a = 0; a < 3; ++a) {
      at[a] += k.first[a];
      weight *= k.weights[a][at[a]];
    }
    float* place = k.ring.at(k.start[0] + at[0], k.start[1] + at[1], k.start[2] + at[2]) + channel;
    Float8 sum = load8(place);
    NO_UNROLL
    for (int pass = 0; pass < k.passes.count; ++pass) sum = sum + logits_of(pass, at) * weight;
    return {sum, place};
  }
  HOST_DEVICE void store(int64_t /*voxel*/, const Loaded& in) const { store8(in.place, in.sum); }
};

template <class T>
void run(auto& on, const BlendWindow& k) {
  map_channels<BlendWindowWorker<T>>(on, k, Extent{1, volume(k.count), k.ring.pitch()});
}

// One output position of a linear resize along one axis: (1 - share) * low + share * high.
struct LinearTap {
  int low, high;
  float share;
};

// Resizes the ring's logits trilinearly, and writes each voxel's winning output. That is the first
// arg-max or, with `regions`, the last output whose logit is above 0.
struct LabelRing {
  static constexpr std::string_view name = "label_ring";
  static constexpr int16_t kNoRegion = -1;
  static constexpr int16_t kUndefined = -2;  // a logit is NaN

  LogitRing ring;
  std::array<const LinearTap*, 3> taps;  // from the strip's first row on
  int strip_rows, columns;
  int first_row, rows;  // of the strip, counted through all of its slices
  bool regions;
  int16_t* winners;
  float* logits;  // [rows, outputs, columns], or null
};

struct LabelRingWorker : WorkerBase<LabelRing> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE static Float8 mix(const Float8& low, const Float8& high, float share) {
    return low + (high - low) * share;
  }
  HOST_DEVICE void operator()(int64_t voxel) const {
    const int row = int(voxel) / k.columns;
    const int column = int(voxel) - row * k.columns;
    const LinearTap d = k.taps[0][(k.first_row + row) / k.strip_rows];
    const LinearTap h = k.taps[1][(k.first_row + row) % k.strip_rows];
    const LinearTap w = k.taps[2][column];
    const float* const lines[] = {k.ring.at(d.low, h.low, 0), k.ring.at(d.low, h.high, 0),
                                  k.ring.at(d.high, h.low, 0), k.ring.at(d.high, h.high, 0)};
    const auto across_lines = [&](int source_column, int channel) {
      const int64_t i = int64_t{source_column} * k.ring.pitch() + channel;
      return mix(mix(load8(lines[0] + i), load8(lines[1] + i), h.share),
                 mix(load8(lines[2] + i), load8(lines[3] + i), h.share), d.share);
    };

    int winner = k.regions ? LabelRing::kNoRegion : 0;
    float to_beat = k.regions ? 0 : -INFINITY;
    bool undefined = false;
    for (int first = 0; first < k.ring.outputs; first += kChannelPack) {
      const Float8 logits = mix(across_lines(w.low, first), across_lines(w.high, first), w.share);
      UNROLL
      for (int i = 0; i < kChannelPack; ++i) {
        if (first + i >= k.ring.outputs) continue;
        undefined |= std::isnan(logits[i]);
        if (logits[i] > to_beat) winner = first + i, to_beat = k.regions ? 0 : logits[i];
        if (k.logits)
          k.logits[(int64_t{row} * k.ring.outputs + first + i) * k.columns + column] = logits[i];
      }
    }
    k.winners[voxel] = undefined ? int16_t{LabelRing::kUndefined} : int16_t(winner);
  }
};

template <class T>
void run(auto& on, const LabelRing& k) {
  map_planes<LabelRingWorker>(on, k, 1, int64_t{k.rows} * k.columns);
}

}  // namespace ingot::kernels
