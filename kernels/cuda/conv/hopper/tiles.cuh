// Code shared by the Hopper kernels. They use marches (thin/marches.cuh) of eight rows, and copy
// each slice into a ring buffer in shared memory while the tensor cores work on earlier slices.
#pragma once

#include "kernels/cuda/conv/hopper/instructions.cuh"
#include "kernels/cuda/conv/thin/marches.cuh"

namespace ingot::cuda::hopper {

using kernels::kChannelPack;
using thin::kTileWidth;
using thin::Lane;
using thin::March;
using thin::Marches;

constexpr int kTileRows = 8;
constexpr int kGroups = 3;
constexpr int kBlockThreads = kGroups * kGroupThreads;
constexpr int kTaps = 27;

// A dense activation, or the two halves of a concatenation.
struct Chunks {
  const Chunk* data;
  const Chunk* second_half;
  int per_voxel;  // chunks per voxel, in each half

  __device__ __forceinline__ const Chunk* of_first_voxel(int chunk) const {
    return chunk < per_voxel ? data + chunk : second_half + (chunk - per_voxel);
  }
};

// Shared memory holds one plane of voxels for each chunk of channels. This pitch avoids bank
// conflicts among the eight chunks that adjacent threads copy at once.
constexpr int plane_pitch(int voxels, int chunks) {
  return round_up(voxels - kChannelPack / chunks, kChannelPack) + kChannelPack / chunks;
}

// Returns the index of a march's voxel within its slice, or -1 if it is outside the volume.
__device__ __forceinline__ int index_in_slice(const Marches& m, const March& march, int row,
                                              int column) {
  const Index3 at{0, march.first[1] + row, march.first[2] + column};
  return contains(m.size, at) ? m.row_of(0, at) : -1;
}

// Copies one chunk of channels from the voxels of a slice. A slice outside the volume gives zeros.
class Slice {
 public:
  __device__ __forceinline__ Slice(const Chunks& tensor, int chunk, const Marches& m,
                                   const March& march, int step)
      : inside_(unsigned(march.first[0] + step) < unsigned(m.size[0])),
        pitch_(tensor.per_voxel),
        first_(element(tensor.of_first_voxel(chunk),
                       inside_ ? m.row_of(march.sample, {march.first[0] + step, 0, 0}) : 0,
                       pitch_)) {}

  __device__ __forceinline__ void copy(Chunk* to, int index) const {
    copy_or_zero(to, element(first_, std::max(index, 0), pitch_), inside_ && index >= 0);
  }

 private:
  bool inside_;
  int pitch_;
  const Chunk* first_;
};

template <int Count, int Each>
__device__ __forceinline__ void pin_all(float (&sums)[Count][Each]) {
  UNROLL
  for (int i = 0; i < Count * Each; ++i) pin(sums[i / Each][i % Each]);
}

template <class Worker, class Problem>
__global__ __launch_bounds__(kBlockThreads, Worker::kBlocksPerSm) void persistent_kernel(
    const __grid_constant__ Problem problem) {
  Worker(problem).run();
}

}  // namespace ingot::cuda::hopper
