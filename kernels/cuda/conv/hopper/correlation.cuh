// The forward pass and dgrad of a 3 x 3 x 3 convolution, as an implicit GEMM on wgmma.
//
// M is 8 x 8 voxels, half of a march's slice. K is the source channels times the nine taps within
// the slice. N is the result channels times the three taps in depth; with a smaller N, reading A
// from shared memory would take longer than the arithmetic. Warpgroups share the filter but run
// separate marches, so the stores of one overlap the wgmmas of the others.
#pragma once

#include "kernels/cuda/conv/hopper/tiles.cuh"

namespace ingot::cuda::hopper {

struct Correlation {
  Marches marches;
  bool transposed;
  Chunks source;
  const Bf16* filter;
  Bf16* result;
  int result_channels;
  // Optional sums and sums of squares of the stored results, as [march, warp, 2, channel].
  float* moments;
};

template <int SourceWidth, int ResultWidth>
class Correlator {
  // Each stage of the ring buffer holds a *unit*: up to 32 channels of one slice, with its halo.
  static constexpr int kUnitChunks = std::min(SourceWidth / kChannelPack, 4);
  static constexpr int kUnitsPerSlice = SourceWidth / kChannelPack / kUnitChunks;
  static constexpr int kHaloWidth = kTileWidth + 2;
  static constexpr int kHaloVoxels = (kTileRows + 2) * kHaloWidth;
  static constexpr int kPlane = plane_pitch(kHaloVoxels, kUnitChunks);
  static constexpr int kUnitSize = kUnitChunks * kPlane;
  static constexpr int kStages = kUnitsPerSlice == 1 ? 4 : 3;  // as many as fit
  static constexpr int kCopies = ceil_div(kHaloVoxels * kUnitChunks, kGroupThreads);

  // A *term* is one chunk of channels at one tap. Each wgmma (a *product*) sums over two terms.
  static constexpr int kTerms = 9 * kUnitChunks;
  static constexpr int kProducts = ceil_div(kTerms, 2);
  static constexpr int kColumns = 3 * ResultWidth;
  static constexpr int kFilterSize = kUnitsPerSlice * kProducts * 2 * kColumns;

  static constexpr int kLaneChannels = ResultWidth / 4;
  static constexpr int kDepthSums = ResultWidth / 2;  // accumulators per lane and depth tap

 public:
  static constexpr size_t kSharedBytes =
      (kFilterSize + kGroups * kStages * kUnitSize) * sizeof(Chunk);
  static constexpr int kBlocksPerSm = 1;

  __device__ __forceinline__ explicit Correlator(const Correlation& problem) : k_(problem) {}

  __device__ __forceinline__ void run() const {
    for (int i = int(threadIdx.x); i < kFilterSize; i += kBlockThreads)
      filter()[i] = filter_chunk(i);
    wait_for_copies<0>();
    __syncthreads();
    const int count = k_.marches.count();
    for (int i = int(blockIdx.x) * kGroups + group_; i < count; i += int(gridDim.x) * kGroups) {
      Moments moments = {};
      walk(k_.marches[i], moments);
      if (k_.moments) store_moments(moments, i);
      sync_warpgroup(group_);  // before the next march overwrites the ring
    }
  }

 private:
  using Sums = float[2][3 * kDepthSums];  // for each half of the slice
  using Moments = float[2][kLaneChannels];
  using SliceIndices = std::array<int, kCopies>;

  struct alignas(2 * kLaneChannels) Stored {
    uint32_t pairs[kLaneChannels / 2];
  };

  __device__ __forceinline__ static Chunk* filter() {
    return reinterpret_cast<Chunk*>(shared_memory());
  }
  __device__ __forceinline__ Chunk* stage(int unit) const {
    return filter() + kFilterSize + int64_t{group_ * kStages + unit % kStages} * kUnitSize;
  }
  __device__ __forceinline__ int first_result(int t) const {
    return int(blockIdx.y) * ResultWidth + t * kLaneChannels;
  }

  // If the number of terms is odd, the last product repeats one term with zero weights.
  HOST_DEVICE static constexpr int first_term(int product) {
    return std::min(2 * product, kTerms - 2);
  }
  HOST_DEVICE static constexpr int offset_of(int term) {
    const int tap = term / kUnitChunks;
    return term % kUnitChunks * kPlane + tap / 3 * kHaloWidth + tap % 3;
  }

  // Returns chunk i of the filter, laid out as [unit, product, term, column]. Columns are permuted
  // so that each lane accumulates adjacent channels, which it can store as one vector.
  __device__ __forceinline__ Chunk filter_chunk(int i) const {
    const int column = i % ResultWidth, kd = i % kColumns / ResultWidth;
    const int product = i / kColumns / 2 % kProducts, unit = i / kColumns / 2 / kProducts;
    const int term = first_term(product) + i / kColumns % 2;
    if (term < 2 * product) return {};
    const int tap = kd * 9 + term / kUnitChunks;
    const int source = (unit * kUnitChunks + term % kUnitChunks) * kChannelPack;
    const int result = first_result(column % 8 / 2) + column / 8 * 2 + column % 2;
    if (!k_.transposed)
      return load_read_only<Chunk>(element(k_.filter + source, result * kTaps + tap, SourceWidth));
    Chunk chunk{};
    UNROLL
    for (int c = 0; c < kChannelPack; ++c) {
      const Bf16 weight =
          k_.filter[((source + c + 1) * kTaps - 1 - tap) * k_.result_channels + result];
      chunk.pairs[c / 2] |= uint32_t{weight.bits} << c % 2 * 16;
    }
    return chunk;
  }

  __device__ __forceinline__ int copied_voxel(int copy) const {
    return (copy * kGroupThreads + thread_) / kUnitChunks;
  }

  // Past the march's end this commits an empty group, so that cp.async groups still count units.
  __device__ __forceinline__ void fetch(const March& march, const SliceIndices& indices,
                                        int unit) const {
    const int step = unit / kUnitsPerSlice - 1, chunk = thread_ % kUnitChunks;
    if (step <= march.steps) {
      const Slice slice(k_.source, unit % kUnitsPerSlice * kUnitChunks + chunk, k_.marches, march,
                        step);
      Chunk* plane = stage(unit) + int64_t{chunk} * kPlane;
      UNROLL
      for (int i = 0; i < kCopies; ++i) {
        if (copied_voxel(i) < kHaloVoxels) slice.copy(plane + copied_voxel(i), indices[i]);
      }
    }
    commit_copies();
  }

  __device__ __forceinline__ void multiply(Sums& sums, int unit) const {
    const uint64_t a = descriptor(shared_offset(stage(unit)), 0, kHaloWidth);
    const uint64_t b = descriptor(
        shared_offset(filter()) + unit % kUnitsPerSlice * kProducts * 2 * kColumns, kColumns, 8);
    pin_all(sums);
    begin_products();
    UNROLL
    for (int i = 0; i < 2 * kProducts; ++i) {
      const int product = i / 2, half = i % 2;
      const int offset = offset_of(first_term(product));
      wgmma<Along::k>(
          sums[half],
          a + descriptor(offset + 8 * half, offset_of(first_term(product) + 1) - offset, 0),
          b + descriptor(product * 2 * kColumns, 0, 0));
    }
    commit_products();
    wait_for_products<0>();
    pin_all(sums);
  }

  // Stores the last third of the accumulators, which have summed all three taps in depth.
  __device__ __forceinline__ void store_slice(const Sums& sums, const March& march, int step,
                                              Moments& moments) const {
    const Marches& m = k_.marches;
    UNROLL
    for (int i = 0; i < 4; ++i) {
      const int half = i / 2, row = i % 2;
      const Index3 at{march.first[0] + step, march.first[1] + thread_ / kWarpLanes * 2 + row,
                      march.first[2] + 8 * half + lane_.g};
      if (at[1] >= m.size[1] || at[2] >= m.size[2]) continue;
      Stored stored;
      UNROLL
      for (int p = 0; p < kLaneChannels / 2; ++p) {
        const int first = 2 * kDepthSums + 4 * p + 2 * row;
        stored.pairs[p] = pair_of(sums[half][first], sums[half][first + 1]);
      }
      store_global(element(k_.result + first_result(lane_.t), m.row_of(march.sample, at),
                           k_.result_channels),
                   stored);
      if (!k_.moments) continue;
      UNROLL
      for (int c = 0; c < kLaneChannels; ++c) {
        const float value = unpair(stored.pairs[c / 2], c % 2);
        moments[0][c] += value;
        moments[1][c] += value * value;
      }
    }
  }

  __device__ __forceinline__ void store_moments(const Moments& moments, int march) const {
    const int warp = march * (kGroupThreads / kWarpLanes) + thread_ / kWarpLanes;
    UNROLL
    for (int i = 0; i < 2 * kLaneChannels; ++i) {
      const int power = i / kLaneChannels, c = i % kLaneChannels;
      float total = moments[power][c];
      UNROLL
      for (int bit = 4; bit < kWarpLanes; bit *= 2) total += shuffle_xor(total, bit);
      if (lane_.g == 0)
        *element(k_.moments + first_result(lane_.t) + c, 2 * warp + power, k_.result_channels) =
            total;
    }
  }

  __device__ __forceinline__ void walk(const March& march, Moments& moments) const {
    SliceIndices indices;
    UNROLL
    for (int i = 0; i < kCopies; ++i) {
      indices[i] = index_in_slice(k_.marches, march, copied_voxel(i) / kHaloWidth - 1,
                                  copied_voxel(i) % kHaloWidth - 1);
    }
    for (int unit = 0; unit < kStages - 1; ++unit) fetch(march, indices, unit);

    Sums sums = {};
    for (int done = -2, unit = 0; done < march.steps; ++done) {
      NO_UNROLL
      for (int part = 0; part < kUnitsPerSlice; ++part, ++unit) {
        wait_for_copies<kStages - 2>();
        sync_warpgroup(group_);  // this unit has arrived, and no warp reads the previous one
        fetch(march, indices, unit + kStages - 1);
        multiply(sums, unit);
      }
      if (done >= 0) store_slice(sums, march, done, moments);
      UNROLL
      for (int i = 3 * kDepthSums - 1; i >= 0; --i) {
        UNROLL
        for (auto& half : sums) half[i] = i < kDepthSums ? 0 : half[i - kDepthSums];
      }
    }
  }

  const Correlation& k_;
  Lane lane_;
  int thread_ = int(threadIdx.x) % kGroupThreads;
  int group_ = warpgroup();
};

}  // namespace ingot::cuda::hopper
