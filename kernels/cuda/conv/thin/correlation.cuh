// The forward pass and dgrad of a thin convolution, on mma.sync. Dgrad is the forward pass with the
// filter mirrored and transposed.
//
// A warp takes one march at a time. In each `mma`, A is one tap's filter for 16 result channels and
// B is half of a tile, because a lane's load is a valid B fragment without any register moves. The
// order of channels within an `mma` is arbitrary, so the filter is staged in shared memory in the
// order that the tiles have.
#pragma once

#include "kernels/cuda/conv/thin/tiles.cuh"

namespace ingot::cuda::thin {

constexpr int kCorrelationThreads = 128;

struct Source : Tensor {
  const Bf16* filter;
};

struct Correlation {
  Marches marches;
  bool transposed;
  Source source;
  int term_count;
  std::array<Source, kernels::Convolution::Fused::kMaxTerms> terms;
  Tensor result;
  kernels::Epilogue epilogue;
  int64_t gate_offset;  // bytes from the result to the gate, which has the same layout
  int bias_channels;
};

// Source channels beyond SourceWidth take more rounds, and result channels beyond ResultWidth take
// more blocks. A `Plain` kernel omits the code for fused terms, the ReLU gate and dropout.
template <int KD, int KH, int KW, int SourceWidth, int ResultWidth, bool Plain>
class Correlator {
 public:
  // The launch bound; 0 sets none. The largest kernels would otherwise spill to fit three per SM.
  static constexpr int kBlocksPerSm = KW == 3 && SourceWidth == kMaxWidth ? 2 : 0;

  __device__ __forceinline__ explicit Correlator(const Correlation& problem) : k_(problem) {
    const kernels::Epilogue& e = k_.epilogue;
    if (!e.bias) return;
    UNROLL
    for (int pair = 0; pair < Result::kPairs; ++pair)
      scaled_bias_[pair] = e.scale * e.bias[result_of(pair) % k_.bias_channels];
  }

  static size_t shared_bytes(const Correlation& k) {
    return (filter_words(k) + k.term_count * kTapWords<kMaxWidth>)*sizeof(uint32_t);
  }

  __device__ __forceinline__ void run() const {
    stage<SourceWidth>(filter(), k_.source, kTaps, filter_words(k_));
    NO_UNROLL
    for (int i = 0; i < terms(); ++i)
      stage<kMaxWidth>(term_filter(i), k_.terms[i], 1, kTapWords<kMaxWidth>);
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
  static constexpr int kGroups = ResultWidth / 16;  // of result channels, one for each mma
  template <int Width>
  static constexpr int kTapWords = Width * ResultWidth / 2;
  using Sums = float[kRows][2][kGroups][4];  // for each half of each row

  // One lane's part of A, for up to 16 source channels.
  template <int Width>
  struct alignas(Width == 8 ? 8 : 16) Fragment {
    static constexpr int kWords = Width == 8 ? 2 : 4;
    static constexpr int kPerGroup = Width / 4 / kWords;
    uint32_t words[kWords];
  };

  HOST_DEVICE static int rounds(const Correlation& k) {
    return SourceWidth < kMaxWidth ? 1 : ceil_div(k.source.channels, SourceWidth);
  }
  HOST_DEVICE static int filter_words(const Correlation& k) {
    return rounds(k) * kTaps * kTapWords<SourceWidth>;
  }
  __device__ __forceinline__ int terms() const { return Plain ? 0 : k_.term_count; }
  __device__ __forceinline__ bool has_gate() const { return !Plain && k_.epilogue.gate; }
  __device__ __forceinline__ static uint32_t* filter() {
    return reinterpret_cast<uint32_t*>(shared_memory());
  }
  __device__ __forceinline__ uint32_t* term_filter(int term) const {
    return &filter()[filter_words(k_) + term * kTapWords<kMaxWidth>];
  }
  // Returns the result channel of this lane's accumulators. Rows g and g + 8 are adjacent pairs.
  __device__ __forceinline__ int result_of(int pair) const {
    return int(blockIdx.y) * ResultWidth + Result::channel_of(pair, lane_.g);
  }
  template <int Width>
  __device__ __forceinline__ int own_channel(int round = 0) const {
    return round * Width + lane_.t * Quarter<Width>::kChannels;
  }
  __device__ __forceinline__ int own_result() const {
    return own_channel<ResultWidth>(int(blockIdx.y));
  }

  // The layout [round, tap, group, fragment, lane] lets a warp read without bank conflicts.
  template <int Width>
  __device__ __forceinline__ void stage(uint32_t* to, const Source& source, int taps,
                                        int words) const {
    using A = Fragment<Width>;
    const int results = k_.result.channels;
    for (int i = int(threadIdx.x); i < words / A::kWords; i += kCorrelationThreads) {
      const int index = i / kWarpLanes;
      const int group = index / A::kPerGroup % kGroups;
      const int tap = index / A::kPerGroup / kGroups % taps;
      const int first =
          own_channel<Width>(index / A::kPerGroup / kGroups / taps) + index % A::kPerGroup * 4;
      A fragment{};
      UNROLL
      for (int j = 0; j < 2 * A::kWords; ++j) {
        const int word = j / 2, channel = first + word / 2 * 2 + j % 2;
        const int result = result_of(2 * group + word % 2);
        if (result >= results || channel >= source.channels) continue;
        const int at = k_.transposed ? ((channel + 1) * taps - 1 - tap) * results + result
                                     : (result * taps + tap) * source.channels + channel;
        fragment.words[word] |= uint32_t{source.filter[at].bits} << j % 2 * 16;
      }
      reinterpret_cast<A*>(to)[i] = fragment;
    }
  }

  // Accumulates one tap. `tiles` has one tile for each row, and `filter` points at the tap.
  template <int Width>
  __device__ __forceinline__ void multiply(Sums& sums, const Tile<Width>* tiles,
                                           const uint32_t* filter) const {
    using A = Fragment<Width>;
    UNROLL
    for (int i = 0; i < kGroups * A::kPerGroup; ++i) {
      const A a = reinterpret_cast<const A*>(filter)[i * kWarpLanes + lane_.index];
      UNROLL
      for (int j = 0; j < 2 * kRows; ++j) {
        float (&c)[4] = sums[j / 2][j % 2][i / A::kPerGroup];
        const uint32_t* b = &tiles[j / 2][j % 2].pairs[i % A::kPerGroup * 2];
        if constexpr (Width == 8) {
          mma(c, a.words[0], a.words[1], b[0]);
        } else {
          mma(c, a.words[0], a.words[1], a.words[2], a.words[3], b[0], b[1]);
        }
      }
    }
  }

  // Accumulates one source slice. sums[kd] is the result slice that reads it at depth tap kd.
  __device__ __forceinline__ void add_slice(Sums (&sums)[KD], int64_t offset, Mask inside) const {
    NO_UNROLL
    for (int round = 0; round < rounds(k_); ++round) {
      std::byte* slice = k_.source.channel(own_channel<SourceWidth>(round)) + offset;
      Tile<SourceWidth> tiles[KW][kRows + KH - 1];
      UNROLL
      for (int kw = 0; kw < KW; ++kw)
        load_tiles<SourceWidth>(tiles[kw], k_.source, slice, inside, kw - KW / 2);
      UNROLL
      for (int i = 0; i < kTaps; ++i) {
        const int kw = i / (KD * KH), kh = i / KD % KH, kd = i % KD;
        const int tap = round * kTaps + (kd * KH + kh) * KW + kw;
        multiply<SourceWidth>(sums[kd], &tiles[kw][kh],
                              filter() + int64_t{tap} * kTapWords<SourceWidth>);
      }
    }
  }

  // Fused terms are dense, so a voxel's linear index gives its address in each of them.
  __device__ __forceinline__ std::byte* term_slice(int term, int voxel) const {
    const Source& source = k_.terms[term];
    return source.channel(own_channel<kMaxWidth>()) + voxel * source.voxel_strides[2];
  }

  __device__ __forceinline__ void add_terms(Sums& sums, int voxel, Mask inside) const {
    NO_UNROLL
    for (int i = 0; i < terms(); ++i) {
      Tile<kMaxWidth> tiles[kRows];
      load_tiles<kMaxWidth>(tiles, k_.terms[i], term_slice(i, voxel), inside);
      multiply<kMaxWidth>(sums, tiles, term_filter(i));
    }
  }

  // Applies the scale, bias and ReLU to half of a tile, and transposes it to the layout of a Tile.
  __device__ __forceinline__ Result activated(const float (&sums)[kGroups][4]) const {
    const kernels::Epilogue& e = k_.epilogue;
    constexpr uint32_t kMinusInfinities = 0xFF80FF80;
    Result result;
    UNROLL
    for (int pair = 0; pair < Result::kPairs; ++pair) {
      const float* voxels = &sums[pair / 2][pair % 2 * 2];
      const uint32_t values = pair_of(voxels[0] * e.scale + scaled_bias_[pair],
                                      voxels[1] * e.scale + scaled_bias_[pair]);
      result.pairs[pair] = transposed(pairwise_max(values, e.relu ? 0 : kMinusInfinities));
    }
    return result;
  }

  __device__ __forceinline__ void drop_out(Result& result, int voxel) const {
    const kernels::Epilogue& e = k_.epilogue;
    const kernels::Words4 bits = e.dropout_bits(voxel, k_.result.channels, own_result());
    UNROLL
    for (int pair = 0; pair < Result::kPairs; ++pair) {
      // With 16 result channels a lane holds half of a pack, so it uses half of the random words.
      const uint32_t word = own_result() % kChannelPack == 0 ? bits[pair] : bits[pair % 2 + 2];
      result.pairs[pair] &= (e.drops(word, 0) ? 0 : 0xFFFFU) | (e.drops(word, 1) ? 0 : 0xFFFF0000U);
    }
  }

  __device__ __forceinline__ void store_slice(const Sums& sums, std::byte* slice, int voxel,
                                              Mask inside,
                                              const Tile<ResultWidth> (&gates)[kRows]) const {
    Result results[2 * kRows];
    UNROLL
    for (int i = 0; i < 2 * kRows; ++i) results[i] = activated(sums[i / 2][i % 2]);
    if (!Plain && kTaps == 1 && k_.epilogue.key) {
      const int row = k_.marches.dilation[1] * k_.marches.size[2];
      UNROLL
      for (int i = 0; i < 2 * kRows; ++i) drop_out(results[i], voxel + i / 2 * row + i % 2 * 8);
    }
    if (has_gate()) {
      UNROLL
      for (int i = 0; i < 2 * kRows * Result::kPairs; ++i) {
        const int half = i / Result::kPairs, pair = i % Result::kPairs;
        results[half].pairs[pair] &= positive_mask(gates[half / 2][half % 2].pairs[pair]);
      }
    }
    UNROLL
    for (int i = 0; i < 2 * kRows; ++i) {
      std::byte* address = k_.result.voxel(slice, {i / 2, 0, i % 2});
      if (inside.has({i / 2, 0, i % 2})) store_global(address, results[i]);
    }
  }

  // Moves each slice of accumulators to the next tap in depth, and zeroes the first.
  __device__ __forceinline__ static void rotate(Sums (&sums)[KD]) {
    UNROLL
    for (int i = 0; i < kRows * 2 * kGroups * 4; ++i) {
      const auto sum = [&](int kd) -> float& {
        return sums[kd][i / 8 / kGroups][i / 4 / kGroups % 2][i / 4 % kGroups][i % 4];
      };
      UNROLL
      for (int kd = KD - 1; kd >= 0; --kd) sum(kd) = kd > 0 ? sum(kd - 1) : 0;
    }
  }

  // The mmas run unconditionally, so the compiler folds `rotate` into them and moves no registers.
  __device__ __forceinline__ void walk(const March& march) const {
    const Marches& m = k_.marches;
    const Footprint lane(m, march);
    const int first_step = KD == 1 ? 0 : lane.first_step;
    const int end_step = KD == 1 ? march.steps : lane.end_step;
    // Each source slice completes result slice `done`. `written` and `voxel` locate that slice.
    int done = first_step - KD / 2;
    int64_t written = lane.offset_in(k_.result, m, done);
    int voxel = m.row_of(march.sample, lane.at(m, done, {}));
    int64_t read = lane.offset_in(k_.source, m, first_step);
    std::byte* const result = k_.result.channel(own_result());
    std::byte* const gate = result + k_.gate_offset;
    const Mask stored = lane.inside.only_if(own_result() < k_.result.channels);
    const int slice_voxels = m.dilation[0] * m.size[1] * m.size[2];

    Sums sums[KD] = {};
    NO_UNROLL
    for (; done < march.steps; ++done) {
      if (done + KD / 2 + kPrefetchedSlices < end_step) {
        NO_UNROLL
        for (int round = 0; round < rounds(k_); ++round) {
          std::byte* slice = k_.source.channel(own_channel<SourceWidth>(round)) + read;
          prefetch_tiles(k_.source, slice + kPrefetchedSlices * k_.source.slice_stride,
                         lane.inside);
        }
      }
      if (!Plain && done + kPrefetchedSlices < march.steps) {
        if (has_gate()) {
          prefetch_tiles(k_.result, gate + written + kPrefetchedSlices * k_.result.slice_stride,
                         lane.inside);
        }
        NO_UNROLL
        for (int i = 0; i < terms(); ++i) {
          prefetch_tiles(k_.terms[i], term_slice(i, voxel + kPrefetchedSlices * slice_voxels),
                         lane.inside);
        }
      }
      Tile<ResultWidth> gates[kRows];  // loaded early, so that the mmas hide the latency
      load_tiles<ResultWidth>(gates, k_.result, gate + written,
                              lane.inside.only_if(has_gate() && done >= 0));
      rotate(sums);
      add_slice(sums, read, lane.inside.only_if(done + KD / 2 < end_step));
      if (done >= 0) {
        add_terms(sums[KD - 1], voxel, lane.inside);
        store_slice(sums[KD - 1], result + written, voxel, stored, gates);
      }
      read += k_.source.slice_stride;
      written += k_.result.slice_stride;
      voxel += slice_voxels;
    }
  }

  const Correlation& k_;
  Lane lane_;
  float scaled_bias_[Result::kPairs] = {};
};

// Blocks are persistent, so each stages the filter once. blockIdx.y selects the result channels.
template <class Worker>
__global__ __launch_bounds__(kCorrelationThreads, Worker::kBlocksPerSm) void correlation_kernel(
    const __grid_constant__ Correlation problem) {
  Worker(problem).run();
}

}  // namespace ingot::cuda::thin
