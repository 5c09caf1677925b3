// The forward pass and the input's gradient of a thin convolution, on tensor cores. The gradient
// is the forward pass with the filter mirrored and transposed.
//
// A warp takes one march at a time. In each `mma`, A is 16 voxels by 16 source channels, and B is
// one tap's filter for 8 result channels. The order of channels within either is ours to choose,
// so lane t takes the t-th quarter of a voxel's channels. Activations then go between memory and
// fragments in coalesced vectors, and only the filter passes through shared memory.
#pragma once

#include "kernels/cuda/thin/marches.cuh"

namespace ingot::cuda::thin {

constexpr int kCorrelationThreads = 128;
constexpr int kRows = 2;     // of a march: each fragment of the filter is loaded once for both
constexpr int kWidest = 32;  // more source channels take several rounds, and more results blocks

struct Source : Tensor {
  const Bf16* filter;
};

struct Correlation {
  Marches marches;
  bool transposed;
  Source source;
  int term_count;
  std::array<Source, kernels::Convolution::Fused::kMostTerms> terms;
  Bf16* result;
  int result_channels;
  kernels::Epilogue epilogue;
};

// One lane's quarter of `Width` channels.
template <int Width>
struct alignas(Width / 2) Quarter {
  static constexpr int kChannels = Width / 4;
  static constexpr int kPairs = Width / 8;
  uint32_t pairs[kPairs];

  // Zeros outside the volume, and past the tensor's channels.
  __device__ __forceinline__ static Quarter load(const Tensor& from, int row, int channel,
                                                 bool inside) {
    const Bf16* address = from.at(row, channel);
    return inside & (channel < from.channels) ? load_read_only<Quarter>(address) : Quarter{};
  }
};

// Voxels g and g + 8 of a tile.
template <int Width>
using Tile = std::array<Quarter<Width>, 2>;

template <int KD, int KH, int KW, int SourceWidth, int ResultWidth>
class Correlator {
 public:
  __device__ __forceinline__ explicit Correlator(const Correlation& problem)
      : k_(problem), first_result_(int(blockIdx.y) * ResultWidth + lane_.t * Result::kChannels) {}

  static size_t shared_bytes(const Correlation& k) {
    return filter_fragments(k) * sizeof(Quarter<SourceWidth>) +
           size_t(k.term_count) * kTermFragments * sizeof(Quarter<kWidest>);
  }

  __device__ __forceinline__ void run() const {
    stage(filter(), k_.source, kTaps, filter_fragments(k_));
    NO_UNROLL
    for (int i = 0; i < k_.term_count; ++i) stage(term_filter(i), k_.terms[i], 1, kTermFragments);
    __syncthreads();
    constexpr int kWarps = kCorrelationThreads / kWarpLanes;
    const int count = k_.marches.count();
    for (int i = int(blockIdx.x * kWarps + threadIdx.x / kWarpLanes); i < count;
         i += int(gridDim.x) * kWarps) {
      const March march = k_.marches[i];
      if (march.steps > 0) walk(march);
    }
  }

 private:
  using Result = Quarter<ResultWidth>;
  static constexpr int kTaps = KD * KH * KW;
  static constexpr int kGroups = ResultWidth / 8;  // of result channels, one for each mma
  static constexpr int kTermFragments = kGroups * kWarpLanes;
  using Sums = float[kRows][kGroups][4];

  HOST_DEVICE static int rounds(const Correlation& k) {
    return SourceWidth < kWidest ? 1 : ceil_div(k.source.channels, SourceWidth);
  }
  HOST_DEVICE static int filter_fragments(const Correlation& k) {
    return rounds(k) * kTaps * kGroups * kWarpLanes;
  }
  __device__ __forceinline__ Quarter<SourceWidth>* filter() const {
    return reinterpret_cast<Quarter<SourceWidth>*>(shared_memory());
  }
  __device__ __forceinline__ Quarter<kWidest>* term_filter(int term) const {
    return reinterpret_cast<Quarter<kWidest>*>(filter() + filter_fragments(k_)) +
           int64_t{term} * kTermFragments;
  }

  // As [round, tap, group, lane], so that a warp reads each fragment without a bank conflict.
  template <int Width>
  __device__ __forceinline__ void stage(Quarter<Width>* to, const Source& source, int taps,
                                        int count) const {
    for (int i = int(threadIdx.x); i < count; i += kCorrelationThreads) {
      const int group = i / kWarpLanes % kGroups;
      const int tap = i / kTermFragments % taps;
      const int first = i / kTermFragments / taps * Width + lane_.t * Quarter<Width>::kChannels;
      const int result =
          int(blockIdx.y) * ResultWidth + lane_.g / 2 * Result::kChannels + 2 * group + lane_.g % 2;
      Quarter<Width> fragment{};
      if (result < k_.result_channels && first < source.channels) {
        UNROLL
        for (int c = 0; c < Quarter<Width>::kChannels; ++c) {
          const int at = k_.transposed
                             ? ((first + c + 1) * taps - 1 - tap) * k_.result_channels + result
                             : (result * taps + tap) * source.channels + first + c;
          fragment.pairs[c / 2] |= uint32_t{source.filter[at].bits} << c % 2 * 16;
        }
      }
      to[i] = fragment;
    }
  }

  // The tile that starts `rows` rows on from `at`, in a slice that is inside.
  template <int Width>
  __device__ __forceinline__ Tile<Width> load(const Tensor& from, int sample, Index3 at, int rows,
                                              int first_channel) const {
    const Marches& m = k_.marches;
    at[1] += rows * m.dilation[1];
    at[2] += lane_.g;
    const int row = m.row_of(sample, at);
    const int channel = first_channel + lane_.t * Quarter<Width>::kChannels;
    const bool inside = unsigned(at[1]) < unsigned(m.size[1]);
    const auto width = unsigned(m.size[2]);
    return {Quarter<Width>::load(from, row, channel, inside && unsigned(at[2]) < width),
            Quarter<Width>::load(from, row + 8, channel, inside && unsigned(at[2] + 8) < width)};
  }

  // `tiles` holds one for each row, and `filter` a fragment for each group and lane.
  template <int Width>
  __device__ __forceinline__ void multiply(Sums& sums, const Tile<Width>* tiles,
                                           const Quarter<Width>* filter) const {
    UNROLL
    for (int group = 0; group < kGroups; ++group) {
      const Quarter<Width> b = filter[group * kWarpLanes + lane_.index];
      UNROLL
      for (int row = 0; row < kRows; ++row) {
        const auto& [low, high] = tiles[row];
        if constexpr (Width == 8) {
          mma(sums[row][group], low.pairs[0], high.pairs[0], b.pairs[0]);
        } else {
          UNROLL
          for (int p = 0; p < Quarter<Width>::kPairs; p += 2) {
            mma(sums[row][group], low.pairs[p], high.pairs[p], low.pairs[p + 1], high.pairs[p + 1],
                b.pairs[p], b.pairs[p + 1]);
          }
        }
      }
    }
  }

  // sums[kd] belongs to the slice of results that reads this one through the taps at depth kd.
  __device__ __forceinline__ void add_slice(Sums (&sums)[KD], int sample, const Index3& at) const {
    for (int round = 0; round < rounds(k_); ++round) {
      Tile<SourceWidth> tiles[KW][kRows + KH - 1];
      UNROLL
      for (int kw = 0; kw < KW; ++kw) {
        const Index3 shifted{at[0], at[1], at[2] + (kw - KW / 2) * k_.marches.dilation[2]};
        UNROLL
        for (int row = 0; row < kRows + KH - 1; ++row) {
          tiles[kw][row] =
              load<SourceWidth>(k_.source, sample, shifted, row - KH / 2, round * SourceWidth);
        }
      }
      UNROLL
      for (int i = 0; i < kTaps; ++i) {
        const int kw = i / (KD * KH), kh = i / KD % KH, kd = i % KD;
        const int tap = round * kTaps + (kd * KH + kh) * KW + kw;
        multiply(sums[kd], &tiles[kw][kh], filter() + int64_t{tap} * kTermFragments);
      }
    }
  }

  __device__ __forceinline__ void add_terms(Sums& sums, int sample, const Index3& at) const {
    NO_UNROLL
    for (int i = 0; i < k_.term_count; ++i) {
      Tile<kWidest> tiles[kRows];
      UNROLL
      for (int row = 0; row < kRows; ++row)
        tiles[row] = load<kWidest>(k_.terms[i], sample, at, row, 0);
      multiply(sums, tiles, term_filter(i));
    }
  }

  __device__ __forceinline__ Tensor gate() const {
    return {static_cast<const Bf16*>(k_.epilogue.gate), k_.result_channels};
  }

  // The epilogue, on this lane's channels of one voxel.
  __device__ __forceinline__ void store(const float (&sums)[kGroups][4], int half, int row,
                                        const Result& gate) const {
    const kernels::Epilogue& e = k_.epilogue;
    const bool has_dropout = kTaps == 1 && e.key;  // the others are spared its code
    const kernels::Words4 bits =
        has_dropout ? e.dropout_bits(row, k_.result_channels, first_result_) : kernels::Words4{};
    Result result;
    UNROLL
    for (int p = 0; p < kGroups; ++p) {
      const int word = first_result_ % kernels::kLanes / 2 + p;
      const uint32_t random =
          word < 2 ? (word == 0 ? bits[0] : bits[1]) : (word == 2 ? bits[2] : bits[3]);
      float values[2];
      UNROLL
      for (int i = 0; i < 2; ++i) {
        const float value = sums[p][2 * half + i];
        // Not ||, which would branch on each lane's values.
        const bool zero = int(value < (e.relu ? 0.F : -INFINITY)) |
                          int(has_dropout && e.drops(random, i)) |
                          (int(e.gate != nullptr) & int(!(unpair(gate.pairs[p], i) > 0)));
        const float scaled = value * e.scale;
        values[i] = zero ? 0 : scaled;
      }
      result.pairs[p] = pair_of(values[0], values[1]);
    }
    store_global(element(k_.result + first_result_, row, k_.result_channels), result);
  }

  __device__ __forceinline__ void store_slice(const Sums& sums, int sample, const Index3& first,
                                              const Tile<ResultWidth> (&gates)[kRows]) const {
    const Marches& m = k_.marches;
    UNROLL
    for (int i = 0; i < 2 * kRows; ++i) {
      const int row = i / 2, half = i % 2;
      const Index3 at{first[0], first[1] + row * m.dilation[1], first[2] + lane_.g + 8 * half};
      if (at[1] < m.size[1] && at[2] < m.size[2] && first_result_ < k_.result_channels) {
        store(sums[row], half, m.row_of(sample, at), gates[row][half]);
      }
    }
  }

  // A lane for each of the march's own voxels. Its neighbours ask for the rest.
  __device__ __forceinline__ void prefetch(const March& march, int step) const {
    const Marches& m = k_.marches;
    const Index3 at{march.first[0] + step * m.dilation[0],
                    march.first[1] + lane_.index / kTileWidth * m.dilation[1],
                    march.first[2] + lane_.index % kTileWidth};
    if (step >= march.steps + KD / 2 || !contains(m.size, at)) return;
    const int row = m.row_of(march.sample, at);
    for (int round = 0; round < rounds(k_); ++round) {
      prefetch_to_l2(k_.source.at(row, round * SourceWidth));
    }
    if (step >= march.steps) return;
    if (k_.epilogue.gate) prefetch_to_l2(gate().at(row, int(blockIdx.y) * ResultWidth));
    NO_UNROLL
    for (int i = 0; i < k_.term_count; ++i) prefetch_to_l2(k_.terms[i].at(row, 0));
  }

  __device__ __forceinline__ void walk(const March& march) const {
    const Marches& m = k_.marches;
    float bias[2 * kGroups] = {};
    if (k_.epilogue.bias && first_result_ < k_.result_channels) {
      UNROLL
      for (int c = 0; c < 2 * kGroups; ++c) bias[c] = k_.epilogue.bias[first_result_ + c];
    }
    Sums sums[KD] = {};
    for (int step = -(KD / 2); step < march.steps + KD / 2; ++step) {
      UNROLL
      for (int i = 0; i < kRows * kGroups * 4; ++i) {
        const int row = i / 4 / kGroups, group = i / 4 % kGroups, e = i % 4;
        UNROLL
        for (int kd = KD - 1; kd > 0; --kd) sums[kd][row][group][e] = sums[kd - 1][row][group][e];
        sums[0][row][group][e] = bias[2 * group + e % 2];
      }
      prefetch(march, step + kPrefetchedSlices);

      const Index3 read{march.first[0] + step * m.dilation[0], march.first[1], march.first[2]};
      const Index3 done{read[0] - KD / 2 * m.dilation[0], read[1], read[2]};
      const bool completes = step >= KD / 2;
      Tile<ResultWidth> gates[kRows] = {};  // loaded first, so that they arrive during the sums
      if (completes && k_.epilogue.gate) {
        UNROLL
        for (int row = 0; row < kRows; ++row) {
          gates[row] =
              load<ResultWidth>(gate(), march.sample, done, row, int(blockIdx.y) * ResultWidth);
        }
      }
      if (unsigned(read[0]) < unsigned(m.size[0])) add_slice(sums, march.sample, read);
      if (!completes) continue;
      add_terms(sums[KD - 1], march.sample, done);
      store_slice(sums[KD - 1], march.sample, done, gates);
    }
  }

  const Correlation& k_;
  Lane lane_;
  int first_result_;
};

// The blocks are persistent, so each stages the filter once. The grid's second axis covers the
// result's channels.
template <class Worker>
__global__ __launch_bounds__(kCorrelationThreads) void correlation_kernel(
    const __grid_constant__ Correlation problem) {
  Worker(problem).run();
}

}  // namespace ingot::cuda::thin
