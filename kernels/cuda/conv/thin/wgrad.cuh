// The weight and bias gradients of a thin convolution, on mma.sync.
//
// In each `mma`, K is a tile's 16 voxels, A is dy and B is x at one tap, so tiles are transposed
// after loading. A warp accumulates all taps in depth and height, reusing each tile of dy nine
// times. A *warp set* has one warp for each tap along W, and takes one march at a time.
#pragma once

#include "kernels/cuda/conv/thin/partial_sums.cuh"
#include "kernels/cuda/conv/thin/tiles.cuh"

namespace ingot::cuda::thin {

constexpr int kWgradThreads = 192;

struct Wgrad {
  Marches marches;
  Tensor x, dy;
  PartialSums sums;  // one part per blockIdx.x
};

// blockIdx.y and blockIdx.z select the input and the output channels.
template <int KD, int KH, int KW, int InputWidth, int OutputWidth>
class WgradWorker {
 public:
  static constexpr int kWarpSets = kWgradThreads / kWarpLanes / KW;

  __device__ __forceinline__ explicit WgradWorker(const Wgrad& problem) : k_(problem) {}

  __device__ __forceinline__ void run() {
    const int count = k_.marches.count();
    for (int i = int(blockIdx.x) * kWarpSets + warp_set_; i < count;
         i += int(gridDim.x) * kWarpSets) {
      const March march = k_.marches[i];
      if (march.steps > 0) walk(march);
    }
    __shared__ Totals totals;
    for (int turn = 0; turn < kWarpSets; ++turn) {
      if (turn == warp_set_) add_to(totals);
      __syncthreads();
    }
    store(totals);
  }

 private:
  using Input = Quarter<InputWidth>;
  using Output = Quarter<OutputWidth>;
  static constexpr int kTaps = KD * KH * KW;
  static constexpr int kGroups = OutputWidth / 16;  // of outputs, one for each mma
  static constexpr int kInputRows = kRows + KH - 1;

  struct Totals {
    float filter[OutputWidth][kTaps][InputWidth];
    float bias[OutputWidth];
  };

  __device__ __forceinline__ static int first_input() { return int(blockIdx.y) * InputWidth; }
  __device__ __forceinline__ static int first_output() { return int(blockIdx.z) * OutputWidth; }
  // The middle warp of a warp set also prefetches, and sums the bias's gradient.
  __device__ __forceinline__ bool is_lead_warp() const { return kw_ == KW / 2; }

  template <int Width>
  __device__ __forceinline__ static void transpose(Tile<Width>& tile) {
    UNROLL
    for (int i = 0; i < 2 * Quarter<Width>::kPairs; ++i) {
      uint32_t& pair = tile[i % 2].pairs[i / 2];
      pair = transposed(pair);
    }
  }
  __device__ __forceinline__ static void multiply(float (&sums)[4], const Tile<OutputWidth>& dy,
                                                  int group, uint32_t b0, uint32_t b1) {
    const int pair = 2 * group;
    mma(sums, dy[0].pairs[pair], dy[0].pairs[pair + 1], dy[1].pairs[pair], dy[1].pairs[pair + 1],
        b0, b1);
  }

  // dy[kd] is the output slice that read this slice of x at depth tap kd.
  __device__ __forceinline__ void add_products(const Tile<OutputWidth> (&dy)[KD][kRows],
                                               Tile<InputWidth> (&x)[kInputRows]) {
    UNROLL
    for (int row = 0; row < kInputRows; ++row) {
      transpose<InputWidth>(x[row]);
      UNROLL
      for (int i = 0; i < KD * KH * kGroups * Input::kPairs; ++i) {
        const int pair = i % Input::kPairs, group = i / Input::kPairs % kGroups;
        const int kd = i / Input::kPairs / kGroups % KD, kh = i / Input::kPairs / kGroups / KD;
        if (row < kh || row - kh >= kRows) continue;
        multiply(sums_[kd][kh][group][pair], dy[kd][row - kh], group, x[row][0].pairs[pair],
                 x[row][1].pairs[pair]);
      }
    }
  }

  __device__ __forceinline__ void walk(const March& march) {
    constexpr uint32_t kOnes = 0x3F803F80;
    const Marches& m = k_.marches;
    const Footprint in_dy(m, march), in_x(m, march, kw_ - KW / 2);
    // dy is read one slice ahead of x, which the filter's last taps in depth reach back to.
    std::byte* x_slice = k_.x.channel(first_input() + lane_.t * Input::kChannels) +
                         in_x.offset_in(k_.x, m, -(KD / 2));
    std::byte* dy_slice =
        k_.dy.channel(first_output() + lane_.t * Output::kChannels) + in_dy.offset_in(k_.dy, m, 0);
    const int end_step = KD == 1 ? march.steps : in_x.end_step;

    Tile<OutputWidth> dy[KD][kRows] = {};
    NO_UNROLL
    for (int step = -(KD / 2); step < end_step; ++step) {
      const int ahead = step + kPrefetchedSlices;
      if (is_lead_warp() && ahead < end_step) {
        prefetch_tiles(k_.x, x_slice + kPrefetchedSlices * k_.x.slice_stride, in_x.inside);
        prefetch_tiles(k_.dy, dy_slice + kPrefetchedSlices * k_.dy.slice_stride,
                       in_dy.inside.only_if(ahead + KD / 2 < march.steps));
      }
      UNROLL
      for (int i = KD * kRows - 1; i >= kRows; --i)
        dy[i / kRows][i % kRows] = dy[i / kRows - 1][i % kRows];
      load_tiles<OutputWidth>(dy[0], k_.dy, dy_slice,
                              in_dy.inside.only_if(step + KD / 2 < march.steps));
      Tile<InputWidth> x[kInputRows];
      load_tiles<InputWidth>(x, k_.x, x_slice, in_x.inside.only_if(step >= in_x.first_step));
      x_slice += k_.x.slice_stride;
      dy_slice += k_.dy.slice_stride;

      UNROLL
      for (int row = 0; row < kRows; ++row) transpose<OutputWidth>(dy[0][row]);
      add_products(dy, x);
      if (!is_lead_warp()) continue;
      UNROLL
      for (int i = 0; i < kRows * kGroups; ++i)
        multiply(bias_[i % kGroups], dy[0][i / kGroups], i % kGroups, kOnes, kOnes);
    }
  }

  __device__ __forceinline__ void add_to(Totals& totals) const {
    const auto add = [&](float& total, float value) {
      total = warp_set_ == 0 ? value : total + value;
    };
    UNROLL
    for (int half = 0; half < Output::kPairs; ++half) {
      const int group = half / 2, first = half % 2 * 2, output = Output::channel_of(half, lane_.g);
      UNROLL
      for (int i = 0; i < KD * KH * Input::kChannels; ++i) {
        const int c = i % Input::kChannels, kh = i / Input::kChannels % KH;
        const int kd = i / Input::kChannels / KH;
        add(totals.filter[output][(kd * KH + kh) * KW + kw_][lane_.t * Input::kChannels + c],
            sums_[kd][kh][group][c / 2][first + c % 2]);
      }
      if (is_lead_warp() && lane_.t == 0) add(totals.bias[output], bias_[group][first]);
    }
  }

  __device__ __forceinline__ void store(const Totals& totals) const {
    float* part = k_.sums.part(int(blockIdx.x));
    for (int i = int(threadIdx.x); i < OutputWidth * kTaps * InputWidth; i += kWgradThreads) {
      const int o = i / InputWidth / kTaps, tap = i / InputWidth % kTaps, c = i % InputWidth;
      const int output = first_output() + o, input = first_input() + c;
      if (output >= k_.dy.channels || input >= k_.x.channels) continue;
      part[(output * kTaps + tap) * k_.x.channels + input] = totals.filter[o][tap][c];
      if (tap == 0 && input == 0) part[k_.sums.filter_elements + output] = totals.bias[o];
    }
  }

  const Wgrad& k_;
  Lane lane_;
  int kw_ = int(threadIdx.x) / kWarpLanes % KW;
  int warp_set_ = int(threadIdx.x) / kWarpLanes / KW;
  float sums_[KD][KH][kGroups][Input::kPairs][4] = {};
  float bias_[kGroups][4] = {};
};

template <class Worker>
__global__ __launch_bounds__(kWgradThreads,
                             2) void wgrad_kernel(const __grid_constant__ Wgrad problem) {
  Worker(problem).run();
}

}  // namespace ingot::cuda::thin
