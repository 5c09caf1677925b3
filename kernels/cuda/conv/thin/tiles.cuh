// How the thin kernels read activations. A *tile* is 16 voxels along W. Lane 4g + t of a warp holds
// the t-th quarter of the channels of voxels g and g + 8, so every access is a coalesced vector and
// activations never pass through shared memory.
#pragma once

#include "kernels/cuda/conv/thin/marches.cuh"

namespace ingot::cuda::thin {

using kernels::kChannelPack;

constexpr int kRows = 2;       // rows per march; they share two of the four rows that they read
constexpr int kMaxWidth = 32;  // channels in a tile
constexpr int kMaxChannels = 8 * kMaxWidth;
constexpr int kPrefetchedSlices = 3;  // distance of the L2 prefetch

// Identifies one of a lane's voxels within a slice of a march.
struct VoxelOffset {
  int row;    // from -1 to kRows, including the halo rows
  int shift;  // the tap along W, from -1 to 1
  int half;   // 0 for voxel g of the tile, 1 for voxel g + 8
};

// Each pack of channels has an address of its own, so the halves of a concatenation and the blocks
// of a transposed convolution cost no more than a dense tensor.
struct Tensor {
  // Each pack's address in voxel 0. Unused entries repeat the first, so loads need no bounds check.
  std::array<Bf16*, kMaxChannels / kChannelPack> packs;
  int channels;  // padded
  // Strides are in bytes, which saves the kernels a multiplication.
  std::array<int64_t, 3> voxel_strides;
  int64_t slice_stride, row_stride, shift_stride, half_stride;  // within a march

  __device__ __forceinline__ std::byte* channel(int index) const {
    return reinterpret_cast<std::byte*>(packs[unsigned(index) / kChannelPack] +
                                        unsigned(index) % kChannelPack);
  }
  // `slice` is the address of this lane's first voxel in the slice.
  __device__ __forceinline__ std::byte* voxel(std::byte* slice, const VoxelOffset& place) const {
    return slice + place.shift * shift_stride + place.row * row_stride + place.half * half_stride;
  }
};

// One lane's quarter of `Width` channels.
template <int Width>
struct alignas(Width / 2) Quarter {
  static constexpr int kChannels = Width / 4;
  static constexpr int kPairs = Width / 8;
  uint32_t pairs[kPairs];

  // Across a warp, each pair is an 8 x 8 matrix of voxels by channels. Returns a column's channel.
  HOST_DEVICE static constexpr int channel_of(int pair, int column) {
    return column / 2 * kChannels + 2 * pair + column % 2;
  }
};

// One lane's part of a tile: voxels g and g + 8.
template <int Width>
using Tile = std::array<Quarter<Width>, 2>;

// One bit for each of a lane's voxels in a slice, set if the voxel is inside the volume.
struct Mask {
  uint32_t bits = 0;

  HOST_DEVICE static constexpr uint32_t bit_of(const VoxelOffset& place) {
    return 1U << ((place.shift + 1) * 8 + (place.row + 1) * 2 + place.half);
  }
  __device__ __forceinline__ bool has(const VoxelOffset& place) const {
    return (bits & bit_of(place)) != 0;
  }
  __device__ __forceinline__ Mask only_if(bool condition) const { return {condition ? bits : 0}; }
};

// A lane's voxels in a march. They are computed once, so that each step only adds strides.
struct Footprint {
  int sample;
  Index3 first;  // this lane's first voxel
  Mask inside;
  int first_step, end_step;  // the range of slices inside the volume, with the halo

  // `shift` moves the whole march along W by that many taps.
  __device__ __forceinline__ Footprint(const Marches& m, const March& march, int shift = 0)
      : sample(march.sample),
        first{march.first[0], march.first[1], march.first[2] + shift * m.dilation[2] + Lane().g},
        first_step(first[0] < m.dilation[0] ? 0 : -1),
        end_step(march.steps + int(first[0] + march.steps * m.dilation[0] < m.size[0])) {
    UNROLL
    for (int i = 0; i < (kRows + 2) * 6; ++i) {
      const VoxelOffset place{i / 6 - 1, i / 2 % 3 - 1, i % 2};
      if (contains(m.size, at(m, 0, place))) inside.bits |= Mask::bit_of(place);
    }
  }

  __device__ __forceinline__ Index3 at(const Marches& m, int step, const VoxelOffset& place) const {
    return {first[0] + step * m.dilation[0], first[1] + place.row * m.dilation[1],
            first[2] + place.shift * m.dilation[2] + 8 * place.half};
  }
  // Returns the byte offset of this lane's first voxel in slice `step`.
  __device__ __forceinline__ int64_t offset_in(const Tensor& tensor, const Marches& m,
                                               int step) const {
    const auto& [slice, row, voxel] = tensor.voxel_strides;
    return (sample * m.size[0] + first[0] + step * m.dilation[0]) * slice + first[1] * row +
           first[2] * voxel;
  }
};

// Loads one tile for each row. Voxels outside the volume read as zero.
template <int Width, int Rows>
__device__ __forceinline__ void load_tiles(Tile<Width> (&tiles)[Rows], const Tensor& tensor,
                                           std::byte* slice, Mask inside, int shift = 0) {
  UNROLL
  for (int i = 0; i < 2 * Rows; ++i) {
    const VoxelOffset place{i / 2 - (Rows - kRows) / 2, shift, i % 2};
    const std::byte* address = tensor.voxel(slice, place);
    tiles[i / 2][i % 2] =
        inside.has(place) ? load_read_only<Quarter<Width>>(address) : Quarter<Width>{};
  }
}

// Prefetches only the march's own voxels, since neighbouring marches prefetch the halo.
__device__ __forceinline__ void prefetch_tiles(const Tensor& tensor, std::byte* slice,
                                               Mask inside) {
  UNROLL
  for (int i = 0; i < 2 * kRows; ++i) {
    const std::byte* address = tensor.voxel(slice, {i / 2, 0, i % 2});
    if (inside.has({i / 2, 0, i % 2})) prefetch_to_l2(address);
  }
}

}  // namespace ingot::cuda::thin
