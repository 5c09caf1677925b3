// The gradients of a thin convolution's filter and bias, on tensor cores.
//
// A block takes 16 outputs by 16 inputs. In each `mma` the summed axis is a tile's 16 voxels, A is
// dy and B is x at one tap. A lane loads one pair of channels from four voxels and regroups their
// halves, which is all the transposing that is needed. A *team* has a warp for each row of the
// filter, and takes one march at a time. Every sum has a fixed order: there are no atomics.
#pragma once

#include "kernels/cuda/thin/marches.cuh"

namespace ingot::cuda::thin {

constexpr int kFilterGradThreads = 192;
constexpr int kBlockChannels = 16;
constexpr int kTapSums = kBlockChannels * kBlockChannels;
constexpr int kBiasSums = 4 * kWarpLanes;  // one mma's, of which a column would do

struct FilterGrad {
  Marches marches;
  Tensor x, dy;
  int taps;
  int parts;        // the blocks that share a set of channels
  float* partials;  // [set of channels, part, sums()]: each tap's fragments, and then the bias's
  float* filter;
  float* bias;  // may be null

  HOST_DEVICE int sums() const { return taps * kTapSums + kBiasSums; }
  HOST_DEVICE int input_blocks() const { return ceil_div(x.channels, kBlockChannels); }
  HOST_DEVICE int channel_sets() const {
    return input_blocks() * ceil_div(dy.channels, kBlockChannels);
  }
  HOST_DEVICE int first_input(int set) const { return set % input_blocks() * kBlockChannels; }
  HOST_DEVICE int first_output(int set) const { return set / input_blocks() * kBlockChannels; }
};

template <int KD, int KH, int KW>
class FilterSummer {
 public:
  static constexpr int kTeams = kFilterGradThreads / kWarpLanes / KH;

  __device__ __forceinline__ explicit FilterSummer(const FilterGrad& problem) : k_(problem) {}

  __device__ __forceinline__ void run() {
    const int count = k_.marches.count();
    for (int i = int(blockIdx.x) * kTeams + team_; i < count; i += k_.parts * kTeams) {
      const March march = k_.marches[i];
      if (march.steps > 0) walk(march);
    }

    constexpr int kSums = KD * KH * KW * kTapSums + kBiasSums;
    __shared__ float totals[kSums];
    for (int turn = 0; turn < kTeams; ++turn) {
      if (turn == team_) add_to(totals);
      __syncthreads();
    }
    float* partial = k_.partials + (int64_t{blockIdx.y} * k_.parts + blockIdx.x) * kSums;
    for (int i = int(threadIdx.x); i < kSums; i += kFilterGradThreads) partial[i] = totals[i];
  }

 private:
  // Channels 2g and 2g + 1 of voxels t, t + 4, t + 8 and t + 12.
  using Loaded = std::array<uint32_t, 4>;

  __device__ __forceinline__ Loaded load(const Tensor& from, int first_channel, int sample,
                                         Index3 at) const {
    const Marches& m = k_.marches;
    at[2] += lane_.t;
    const int row = m.row_of(sample, at);
    const int channel = first_channel + 2 * lane_.g;
    const bool inside = unsigned(at[0]) < unsigned(m.size[0]) && channel < from.channels;
    Loaded pairs{};
    UNROLL
    for (int i = 0; i < 4; ++i) {
      const Bf16* address = from.at(row + 4 * i, channel);
      if (inside & (unsigned(at[2] + 4 * i) < unsigned(m.size[2])))
        pairs[i] = load_read_only<uint32_t>(address);
    }
    return pairs;
  }

  // As `mma` takes A: its rows are the even channels and then the odd ones. B takes either kind.
  __device__ __forceinline__ static Loaded by_channel(const Loaded& v) {
    return {halves(v[0], v[1], 0), halves(v[0], v[1], 1), halves(v[2], v[3], 0),
            halves(v[2], v[3], 1)};
  }

  // Half of the lanes ask for each tensor.
  __device__ __forceinline__ void prefetch(const March& march, int step) const {
    const Marches& m = k_.marches;
    const Index3 at{march.first[0] + step * m.dilation[0], march.first[1],
                    march.first[2] + lane_.index % kTileWidth};
    if (step >= march.steps || !contains(m.size, at)) return;
    const int row = m.row_of(march.sample, at);
    prefetch_to_l2(lane_.index < kTileWidth ? k_.x.at(row, first_input_)
                                            : k_.dy.at(row, first_output_));
  }

  __device__ __forceinline__ void walk(const March& march) {
    constexpr uint32_t kOnes = 0x3F803F80;
    const Marches& m = k_.marches;
    const auto [first_d, h, w] = march.first;
    const int x_row = h + (kh_ - KH / 2) * m.dilation[1];
    if (unsigned(x_row) >= unsigned(m.size[1])) return;

    Loaded dy[KD] = {};  // dy[kd] is the slice that read this one of x through the taps at depth kd
    for (int step = -(KD / 2); step < march.steps + KD / 2; ++step) {
      if (kh_ == KH / 2) prefetch(march, step + KD / 2 + kPrefetchedSlices);
      const int d = first_d + step * m.dilation[0];
      const int newest = step + KD / 2 < march.steps ? d + KD / 2 * m.dilation[0] : -1;
      const Loaded next = load(k_.dy, first_output_, march.sample, {newest, h, w});
      Loaded x[KW];
      UNROLL
      for (int kw = 0; kw < KW; ++kw) {
        x[kw] =
            load(k_.x, first_input_, march.sample, {d, x_row, w + (kw - KW / 2) * m.dilation[2]});
      }

      UNROLL
      for (int kd = KD - 1; kd > 0; --kd) dy[kd] = dy[kd - 1];
      dy[0] = by_channel(next);
      if (kh_ == KH / 2) mma(bias_, dy[0][0], dy[0][1], dy[0][2], dy[0][3], kOnes, kOnes);
      UNROLL
      for (int kw = 0; kw < KW; ++kw) {
        const Loaded b = by_channel(x[kw]);
        UNROLL
        for (int i = 0; i < 2 * KD; ++i) {
          const int kd = i / 2, odd = i % 2;
          mma(sums_[kd][kw][odd], dy[kd][0], dy[kd][1], dy[kd][2], dy[kd][3], b[odd], b[2 + odd]);
        }
      }
    }
  }

  __device__ __forceinline__ void add_to(float* totals) const {
    const auto add = [&](int fragment, const float (&values)[4]) {
      UNROLL
      for (int e = 0; e < 4; ++e) {
        float& total = totals[(fragment * 4 + e) * kWarpLanes + lane_.index];
        total = team_ == 0 ? values[e] : total + values[e];
      }
    };
    UNROLL
    for (int i = 0; i < KD * KW * 2; ++i) {
      const int kd = i / 2 / KW, kw = i / 2 % KW, odd = i % 2;
      add(((kd * KH + kh_) * KW + kw) * 2 + odd, sums_[kd][kw][odd]);
    }
    if (kh_ == KH / 2) add(KD * KH * KW * 2, bias_);
  }

  const FilterGrad& k_;
  Lane lane_;
  int kh_ = int(threadIdx.x) / kWarpLanes % KH;
  int team_ = int(threadIdx.x) / kWarpLanes / KH;
  int first_input_ = k_.first_input(int(blockIdx.y));
  int first_output_ = k_.first_output(int(blockIdx.y));
  float sums_[KD][KW][2][4] = {};
  float bias_[4] = {};
};

// The grid is (part, set of channels).
template <class Worker>
__global__ __launch_bounds__(kFilterGradThreads) void filter_grad_kernel(
    const __grid_constant__ FilterGrad problem) {
  Worker(problem).run();
}

constexpr int kMergingWarps = 8;

// A block for each warp's worth of sums, whose warps share out the parts.
static __global__ __launch_bounds__(kMergingWarps* kWarpLanes) void merge_parts_kernel(
    const __grid_constant__ FilterGrad k) {
  const Lane lane;
  const int warp = int(threadIdx.x) / kWarpLanes;
  const int set = int(blockIdx.y);
  const int sum = int(blockIdx.x) * kWarpLanes + lane.index;
  float total = 0;
  for (int part = warp; part < k.parts; part += kMergingWarps) {
    total += k.partials[(int64_t{set} * k.parts + part) * k.sums() + sum];
  }
  __shared__ float shares[kMergingWarps][kWarpLanes];
  shares[warp][lane.index] = total;
  __syncthreads();
  if (warp != 0) return;
  for (int other = 1; other < kMergingWarps; ++other) total += shares[other][lane.index];

  const int tap = int(blockIdx.x) / 8, odd = int(blockIdx.x) / 4 % 2, e = int(blockIdx.x) % 4;
  const int output = k.first_output(set) + 2 * lane.g + e / 2;
  const int input = k.first_input(set) + 2 * (2 * lane.t + e % 2) + odd;
  if (output >= k.dy.channels || input >= k.x.channels) return;
  if (tap < k.taps) {
    k.filter[(output * k.taps + tap) * k.x.channels + input] = total;
  } else if (k.bias && input == 0) {
    k.bias[output] = total;
  }
}

}  // namespace ingot::cuda::thin
