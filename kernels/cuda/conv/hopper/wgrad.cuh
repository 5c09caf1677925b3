// The wgrad of a 3 x 3 x 3 convolution, as an implicit GEMM on wgmma.
//
// K is the 16 voxels of a row. Each warpgroup takes one tap in depth, and N holds three rows of dy
// for the taps in height. M holds copies of x's channels, each shifted by one voxel for the taps in
// width; any rows of M beyond three taps are discarded. A block accumulates over all its marches in
// registers, and uses no atomics.
#pragma once

#include "kernels/cuda/conv/hopper/tiles.cuh"
#include "kernels/cuda/conv/thin/partial_sums.cuh"

namespace ingot::cuda::hopper {

struct Wgrad {
  Marches marches;
  Chunks x, dy;
  thin::PartialSums sums;  // one part per blockIdx.x
};

// The grid's second axis covers the input's channels.
template <int InputWidth, int OutputWidth>
class WgradWorker {
  static constexpr int kInputChunks = InputWidth / kChannelPack;
  static constexpr int kShifts = std::min(64 / InputWidth, 3);
  static constexpr int kProducts = ceil_div(3, kShifts);  // the second starts two voxels on
  static constexpr int kInputColumns = kTileWidth + (kProducts - 1) * kShifts;
  static constexpr int kInputPlane = plane_pitch(kInputColumns, kInputChunks);
  static constexpr int kInputRow = kShifts * kInputChunks * kInputPlane;
  static constexpr int kInputLines = kTileRows * kShifts;
  static constexpr int kInputCopies = kInputLines * kInputColumns * kInputChunks / kBlockThreads;
  static_assert(kInputLines * kInputColumns * kInputChunks % kBlockThreads == 0);

  static constexpr int kGradChunks = OutputWidth / kChannelPack;
  static constexpr int kGradPlane = plane_pitch(kTileWidth, kGradChunks);
  static constexpr int kGradRow = kGradChunks * kGradPlane;
  static constexpr int kGradVoxels = (kTileRows + 2) * kTileWidth;
  static constexpr int kGradCopies = ceil_div(kGradVoxels * kGradChunks, kBlockThreads);

  // A ring holds the slices in flight, and those read by this step's and the last step's wgmmas.
  static constexpr int kAhead = 3;
  static constexpr int kInputStages = kAhead + 2;
  static constexpr int kGradStages = kAhead + 4;
  static constexpr int kInputRing = kInputStages * kTileRows * kInputRow;

 public:
  static constexpr size_t kSharedBytes =
      (kInputRing + kGradStages * (kTileRows + 2) * kGradRow) * sizeof(Chunk);
  static constexpr int kBlocksPerSm = OutputWidth == 16 && InputWidth < 32 ? 2 : 1;

  __device__ __forceinline__ explicit WgradWorker(const Wgrad& problem) : k_(problem) {}

  __device__ __forceinline__ void run() const {
    Sums sums = {};
    const int count = k_.marches.count();
    for (int i = int(blockIdx.x); i < count; i += int(gridDim.x)) {
      walk(k_.marches[i], sums);
      __syncthreads();  // before the next march overwrites the rings
    }
    store(sums);
  }

 private:
  using Sums = float[kProducts][3 * OutputWidth / 2];

  struct SliceIndices {
    std::array<int, kInputCopies> x;
    std::array<int, kGradCopies> dy;
  };

  // A stage of x is laid out as [row, shift, chunk, voxel].
  __device__ __forceinline__ static Chunk* input_stage(int step) {
    return reinterpret_cast<Chunk*>(shared_memory()) +
           int64_t{step % kInputStages} * kTileRows * kInputRow;
  }
  // A stage of dy is [row, chunk, voxel], with a halo row at each end. Steps start at -1.
  __device__ __forceinline__ static Chunk* grad_stage(int step) {
    return input_stage(0) + kInputRing +
           int64_t{(step + 1) % kGradStages} * (kTileRows + 2) * kGradRow;
  }

  // The line and the column of one of this thread's copies.
  template <int ChunkCount, int Columns>
  __device__ __forceinline__ static std::array<int, 2> copied_voxel(int copy) {
    const int voxel = (copy * kBlockThreads + int(threadIdx.x)) / ChunkCount;
    return {voxel / Columns, voxel % Columns};
  }

  __device__ __forceinline__ SliceIndices indices_in(const March& march) const {
    SliceIndices indices;
    UNROLL
    for (int i = 0; i < kInputCopies; ++i) {
      const auto [line, column] = copied_voxel<kInputChunks, kInputColumns>(i);
      indices.x[i] = index_in_slice(k_.marches, march, line / kShifts, column + line % kShifts - 1);
    }
    UNROLL
    for (int i = 0; i < kGradCopies; ++i) {
      const auto [row, column] = copied_voxel<kGradChunks, kTileWidth>(i);
      indices.dy[i] = index_in_slice(k_.marches, march, row - 1, column);
    }
    return indices;
  }

  // Starts the copies of slice `step` of x and slice `step + 1` of dy.
  __device__ __forceinline__ void fetch(const March& march, const SliceIndices& indices,
                                        int step) const {
    if (step >= 0 && step < march.steps) {
      const int chunk = int(threadIdx.x) % kInputChunks;
      const Slice x(k_.x, int(blockIdx.y) * kInputChunks + chunk, k_.marches, march, step);
      UNROLL
      for (int i = 0; i < kInputCopies; ++i) {
        const auto [line, column] = copied_voxel<kInputChunks, kInputColumns>(i);
        x.copy(&input_stage(step)[(line * kInputChunks + chunk) * kInputPlane + column],
               indices.x[i]);
      }
    }
    if (step < march.steps) {
      const int chunk = int(threadIdx.x) % kGradChunks;
      const Slice dy(k_.dy, chunk, k_.marches, march, step + 1);
      UNROLL
      for (int i = 0; i < kGradCopies; ++i) {
        const auto [row, column] = copied_voxel<kGradChunks, kTileWidth>(i);
        if (row < kTileRows + 2)
          dy.copy(&grad_stage(step + 1)[row * kGradRow + chunk * kGradPlane + column],
                  indices.dy[i]);
      }
    }
    commit_copies();
  }

  __device__ __forceinline__ void walk(const March& march, Sums& sums) const {
    const SliceIndices indices = indices_in(march);
    for (int step = -2; step < kAhead; ++step) fetch(march, indices, step);
    pin_all(sums);
    for (int step = 0; step < march.steps; ++step) {
      wait_for_copies<kAhead - 1>();
      __syncthreads();  // this step's slices have arrived; only the previous step's are in use
      fetch(march, indices, step + kAhead);
      const uint64_t a = descriptor(shared_offset(input_stage(step)), 8, kInputPlane);
      const uint64_t b = descriptor(shared_offset(grad_stage(step + 1 - kd_)), 8, kGradPlane);
      begin_products();
      UNROLL
      for (int i = 0; i < kTileRows * kProducts; ++i) {
        const int row = i / kProducts, product = i % kProducts;
        wgmma<Along::mn>(sums[product], a + descriptor(row * kInputRow + product * kShifts, 0, 0),
                         b + descriptor(row * kGradRow, 0, 0));
      }
      commit_products();
      wait_for_products<1>();
    }
    wait_for_products<0>();
    pin_all(sums);
  }

  __device__ __forceinline__ void store(const Sums& sums) const {
    constexpr int kEach = 3 * OutputWidth / 2;
    const Lane lane;
    const int inputs = int(gridDim.y) * InputWidth;
    float* filter = k_.sums.part(int(blockIdx.x));
    UNROLL
    for (int i = 0; i < kProducts * kEach; ++i) {
      const int product = i / kEach, e = i % kEach;
      const int m = int(threadIdx.x) % kGroupThreads / kWarpLanes * 16 + e / 2 % 2 * 8 + lane.g;
      const int n = e / 4 * 8 + 2 * lane.t + e % 2;
      const int kh = 2 - n / OutputWidth, kw = product * kShifts + m / InputWidth;
      const int tap = (kd_ * 3 + kh) * 3 + kw,
                input = int(blockIdx.y) * InputWidth + m % InputWidth;
      if (kw < 3) filter[(n % OutputWidth * kTaps + tap) * inputs + input] = sums[product][e];
    }
  }

  const Wgrad& k_;
  int kd_ = warpgroup();
};

}  // namespace ingot::cuda::hopper
