// Sizes and launches the kernels of skeleton_kernels.cuh.
#pragma once

#include <algorithm>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/skeleton_kernels.cuh"

namespace ingot::cuda {

struct Skeletons : kernels::Scratch {
  static constexpr bool kHasBf16 = true;
  cudaStream_t stream;
};

// Enough to fill a large card. It is a constant so that every card sums in the same order.
constexpr int64_t kFillingBlocks = 1024;

struct ChannelLaunch {
  ChannelGrid grid;
  dim3 blocks;
};

// Threads take more rows, up to `most_rows`, only once the card is full.
inline ChannelLaunch cover(const kernels::Extent& extent, int max_rows) {
  const int packs = extent.channels / kChannelPack;
  const int tiles = ceil_div(packs, 32);
  const int width = ceil_div(packs, tiles);
  const int height = kThreads / width;
  const int64_t to_fill = extent.rows() * tiles / (height * kFillingBlocks);
  const int rows = int(std::clamp<int64_t>(to_fill / 4 * 4, 4, max_rows));
  const int chunks = int(ceil_div(extent.voxels, int64_t{height} * rows));
  return {{extent, width, height, rows, chunks}, dim3(chunks, extent.samples, tiles)};
}

// A reduction of a small tensor, which L2 holds, lasts about as long as a launch. Narrower blocks
// that each take all of a sample's rows then save the launch that would add up their chunks.
inline ChannelLaunch cover_for_reduction(const kernels::Extent& extent) {
  constexpr int kFewVoxels = 2048, kFewValues = 1 << 21;
  constexpr int kNarrowest = 2;  // in bf16, a whole sector of each row
  const ChannelLaunch usual = cover(extent, 32);
  if (usual.grid.chunks == 1 || extent.voxels > kFewVoxels ||
      extent.rows() * extent.channels > kFewValues) {
    return usual;
  }
  const int voxels = int(extent.voxels), packs = extent.channels / kChannelPack;
  const int width = std::min(packs, std::max(kThreads / ceil_div(voxels, 4), kNarrowest));
  const int height = kThreads / width;
  return {{extent, width, height, ceil_div(voxels, height), 1},
          dim3(1, extent.samples, ceil_div(packs, width))};
}

template <class Worker, class Arguments>
void map_channels(Skeletons& on, const Arguments& arguments, const kernels::Extent& extent) {
  if (on.measuring()) return;
  const auto [grid, blocks] = cover(extent, 16);
  launch(map_channels_kernel<Worker, Arguments>, {blocks, kThreads}, on.stream, arguments, grid);
}

template <class Worker, class Arguments>
void reduce_channels(Skeletons& on, const Arguments& arguments, const kernels::Extent& extent) {
  const auto [grid, blocks] = cover_for_reduction(extent);
  float* partials =
      on.scratch<float>(int64_t{extent.samples} * grid.chunks * Worker::kSums * extent.channels);
  if (on.measuring()) return;
  launch(reduce_channels_kernel<Worker, Arguments>, {blocks, kThreads}, on.stream, arguments, grid,
         partials);
  if (grid.chunks == 1) return;
  launch(finish_channels_kernel<Worker, Arguments>,
         {dim3(extent.channels / kChannelPack, extent.samples), kThreads}, on.stream, arguments,
         grid, partials);
}

// Setting up a worker can cost as much as a few items, so a thread takes several when it can.
inline int plane_parts(int planes, int64_t count, int max_items) {
  const int64_t items =
      std::clamp<int64_t>(planes * count / (kThreads * kFillingBlocks), 1, max_items);
  return int(ceil_div(count, items * kThreads));
}

template <class Worker, class Arguments>
void map_planes(Skeletons& on, const Arguments& arguments, int planes, int64_t count) {
  if (on.measuring()) return;
  launch(map_planes_kernel<Worker, Arguments>,
         {dim3(plane_parts(planes, count, 4), planes), kThreads}, on.stream, arguments, count);
}

template <class Worker, class Arguments>
void reduce_planes(Skeletons& on, const Arguments& arguments, int planes, int64_t count) {
  using Sum = typename Worker::Sum;
  const int parts = plane_parts(planes, count, 32);
  Sum* partials = on.scratch<Sum>(int64_t{planes} * parts);
  if (on.measuring()) return;
  launch(reduce_planes_kernel<Worker, Arguments>, {dim3(parts, planes), kThreads}, on.stream,
         arguments, count, partials);
  if (parts == 1) return;
  launch(finish_planes_kernel<Worker, Arguments>, {dim3(planes), kThreads}, on.stream, arguments,
         parts, partials);
}

template <class Worker, class Arguments>
void map_blocks(Skeletons& on, const Arguments& arguments, int blocks) {
  if (on.measuring()) return;
  launch(map_blocks_kernel<Worker, Arguments>, {dim3(blocks), Worker::kThreads}, on.stream,
         arguments);
}

}  // namespace ingot::cuda
