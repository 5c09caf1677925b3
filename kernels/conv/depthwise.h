// A depthwise transposed convolution that upsamples an image by 2, with a 4x4 kernel, a stride of 2
// and a padding of 1. The filter is [16, channels] floats, in row-major order of the taps.
//
// An output pixel uses only four taps, chosen by its *phase*, which is its position in its 2x2
// block. The skeletons run the four phases as if they were samples, so that a thread keeps its
// taps, or their gradients, in registers.
#pragma once

#include "kernels/core/skeletons.h"

namespace ingot::kernels {

struct DepthwiseConvTranspose {
  static constexpr std::string_view name = "depthwise_conv_transpose";
  enum class Pass : uint8_t { forward, dgrad, wgrad };
  static constexpr int kSide = 4;

  Pass pass;  // selects which of fine, coarse and filter is written
  DType dtype;
  Index3 size;  // of `coarse`, as (samples, height, width)
  int channels;
  Rows fine, coarse;
  float* filter;

  HOST_DEVICE int64_t tap(int row, int column) const {
    return int64_t{row * kSide + column} * channels;
  }
  // Returns the offset of tap `i` among the four that a phase uses.
  HOST_DEVICE int64_t tap_of_phase(int phase, int i) const {
    return tap(i / 2 * 2 + 1 - phase / 2, i % 2 * 2 + 1 - phase % 2);
  }
};

template <class T>
struct PhaseReader {
  struct Loaded {
    Pack<T> coarse[4];
    int64_t fine_row;
  };
  Column<T> fine, coarse;
  Index3 size;
  int phase;

  HOST_DEVICE PhaseReader(const DepthwiseConvTranspose& k, int sample, int channel)
      : fine(k.fine, channel), coarse(k.coarse, channel), size(k.size), phase(sample) {}
  HOST_DEVICE Loaded load(int64_t row) const {
    const auto [sample, y, x] = unflatten(row - phase * volume(size), size);
    Loaded in{{},
              flatten({sample, 2 * y + phase / 2, 2 * x + phase % 2},
                      {size[0], 2 * size[1], 2 * size[2]})};
    UNROLL
    for (int i = 0; i < 4; ++i) {
      const Index3 at{sample, y + phase / 2 - i / 2, x + phase % 2 - i % 2};
      if (contains(size, at)) in.coarse[i] = coarse.load(flatten(at, size));
    }
    return in;
  }
};

template <class T>
struct DepthwiseConvTransposeWorker : PhaseReader<T> {
  Float8 taps[4];

  HOST_DEVICE DepthwiseConvTransposeWorker(const DepthwiseConvTranspose& k, int sample, int channel)
      : PhaseReader<T>(k, sample, channel) {
    UNROLL
    for (int i = 0; i < 4; ++i) taps[i] = load8(k.filter + k.tap_of_phase(sample, i) + channel);
  }
  HOST_DEVICE void store(int64_t /*row*/, const typename PhaseReader<T>::Loaded& in) const {
    Float8 sum{};
    UNROLL
    for (int i = 0; i < 4; ++i) sum = sum + in.coarse[i].widen() * taps[i];
    this->fine.store(in.fine_row, sum);
  }
};

template <class T>
struct DepthwiseWgradWorker : PhaseReader<T> {
  static constexpr int kSums = 4;
  using PhaseReader<T>::PhaseReader;

  HOST_DEVICE Terms<kSums> terms(const typename PhaseReader<T>::Loaded& in) const {
    const Float8 dy = this->fine.load(in.fine_row).widen();
    Terms<kSums> products;
    UNROLL
    for (int i = 0; i < kSums; ++i) products.of[i] = in.coarse[i].widen() * dy;
    return products;
  }
  HOST_DEVICE static void finish(const DepthwiseConvTranspose& k, int phase, int channel,
                                 const Totals<kSums>& totals) {
    UNROLL
    for (int i = 0; i < kSums; ++i) k.filter[k.tap_of_phase(phase, i) + channel] = float(totals[i]);
  }
};

template <class T>
struct DepthwiseDgradWorker : WorkerBase<DepthwiseConvTranspose> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE Float8 load(int64_t row) const {
    constexpr int kSide = DepthwiseConvTranspose::kSide;
    const auto [sample, y, x] = unflatten(row, k.size);
    const Index3 fine_size{k.size[0], 2 * k.size[1], 2 * k.size[2]};
    Float8 sum{};
    NO_UNROLL
    for (int i = 0; i < kSide; ++i) {
      UNROLL
      for (int j = 0; j < kSide; ++j) {
        const Index3 at{sample, 2 * y - 1 + i, 2 * x - 1 + j};
        if (!contains(fine_size, at)) continue;
        sum = sum + Column<T>(k.fine, channel).load(flatten(at, fine_size)).widen() *
                        load8(k.filter + k.tap(i, j) + channel);
      }
    }
    return sum;
  }
  HOST_DEVICE void store(int64_t row, const Float8& sum) const {
    Column<T>(k.coarse, channel).store(row, sum);
  }
};

template <class T>
void run(auto& on, const DepthwiseConvTranspose& k) {
  const Extent phases{4, volume(k.size), k.channels};
  switch (k.pass) {
    case DepthwiseConvTranspose::Pass::forward:
      return map_channels<DepthwiseConvTransposeWorker<T>>(on, k, phases);
    case DepthwiseConvTranspose::Pass::dgrad:
      return map_channels<DepthwiseDgradWorker<T>>(on, k, Extent{1, volume(k.size), k.channels});
    case DepthwiseConvTranspose::Pass::wgrad:
      return reduce_channels<DepthwiseWgradWorker<T>>(on, k, phases);
  }
}

}  // namespace ingot::kernels
