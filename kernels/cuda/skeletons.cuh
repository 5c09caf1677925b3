// The skeletons of kernels/core/skeletons.h as CUDA kernels, followed by their launchers. All are
// memory-bound, so each thread keeps several coalesced 128-bit accesses in flight. Reductions use
// no atomics, so they need a second launch unless one block covers the whole sum.
#pragma once

#include <algorithm>

#include "kernels/core/skeletons.h"
#include "kernels/cuda/launch.cuh"

namespace ingot::cuda {

using kernels::kChannelPack;

constexpr int kThreads = 256;

// A block covers `width` packs of `height` rows at a time, for `rows_per_thread` rounds. A thread
// keeps its channels throughout, so it loads their coefficients once. The grid is (chunk of voxels,
// sample, tile of channels).
struct ChannelGrid {
  kernels::Extent extent;
  int width;
  int height;
  int rows_per_thread;
  int chunks;
};

struct ChannelThread {
  int sample;
  int channel;
  int64_t first_row, end_row;
  bool active;
};

__device__ __forceinline__ ChannelThread locate_thread(const ChannelGrid& grid, unsigned chunk,
                                                       unsigned sample) {
  const int lane_row = int(threadIdx.x) / grid.width;
  const int channel = (int(blockIdx.z) * grid.width + int(threadIdx.x) % grid.width) * kChannelPack;
  const int64_t chunk_rows = int64_t{grid.height} * grid.rows_per_thread;
  const int64_t base = sample * grid.extent.voxels;
  const int64_t first = chunk * chunk_rows;
  return {int(sample), channel, base + first + lane_row,
          base + std::min(first + chunk_rows, grid.extent.voxels),
          lane_row < grid.height && channel < grid.extent.channels};
}

// Issues several loads before using the first. The compiler cannot reorder them itself, because an
// output may alias an input.
template <class Worker, class Use>
__device__ __forceinline__ void for_rows(const Worker& worker, const ChannelThread& thread,
                                         int step, const Use& use) {
  using Loaded = decltype(worker.load(0));
  constexpr int kInFlight = sizeof(Loaded) <= 16 ? 4 : 2;
  int64_t row = thread.first_row;
  for (; row + int64_t{kInFlight - 1} * step < thread.end_row; row += int64_t{kInFlight} * step) {
    Loaded loaded[kInFlight];
    UNROLL
    for (int i = 0; i < kInFlight; ++i) loaded[i] = worker.load(row + int64_t{i} * step);
    UNROLL
    for (int i = 0; i < kInFlight; ++i) use(row + int64_t{i} * step, loaded[i]);
  }
  for (; row < thread.end_row; row += step) use(row, worker.load(row));
}

template <class Worker, class Arguments>
__global__ __launch_bounds__(kThreads) void map_channels_kernel(
    const __grid_constant__ Arguments arguments, const ChannelGrid grid) {
  // Run in reverse: a map usually follows a reduction of its input, whose last rows are in L2.
  const ChannelThread thread =
      locate_thread(grid, gridDim.x - 1 - blockIdx.x, gridDim.y - 1 - blockIdx.y);
  if (!thread.active) return;
  const Worker worker(arguments, thread.sample, thread.channel);
  for_rows(worker, thread, grid.height,
           [&](int64_t row, const auto& loaded) { worker.store(row, loaded); });
}

// partials is [sample, chunk, sum, channel].
template <class Worker, class Arguments>
__global__ __launch_bounds__(kThreads) void reduce_channels_kernel(
    const __grid_constant__ Arguments arguments, const ChannelGrid grid, float* partials) {
  constexpr int kSums = Worker::kSums;
  const ChannelThread thread = locate_thread(grid, blockIdx.x, blockIdx.y);
  kernels::Terms<kSums> sums{};
  if (thread.active) {
    const Worker worker(arguments, thread.sample, thread.channel);
    for_rows(worker, thread, grid.height, [&](int64_t /*row*/, const auto& loaded) {
      const auto terms = worker.terms(loaded);
      UNROLL
      for (int s = 0; s < kSums; ++s) sums.of[s] = sums.of[s] + terms.of[s];
    });
  }

  __shared__ kernels::Pack<float> staged[kSums][kThreads];
  UNROLL
  for (int s = 0; s < kSums; ++s) staged[s][threadIdx.x] = kernels::Pack<float>::narrow(sums.of[s]);
  __syncthreads();
  const int tile_channels = grid.width * kChannelPack;
  const int64_t chunk = int64_t{thread.sample} * grid.chunks + blockIdx.x;
  const int within = int(threadIdx.x), channel = int(blockIdx.z) * tile_channels + within;
  if (within >= tile_channels || channel >= grid.extent.channels) return;
  float totals[kSums] = {};
  for (int row = 0; row < grid.height; ++row) {
    UNROLL
    for (int s = 0; s < kSums; ++s)
      totals[s] += staged[s][row * grid.width + within / kChannelPack].lanes[within % kChannelPack];
  }
  kernels::Totals<kSums> whole;
  UNROLL
  for (int s = 0; s < kSums; ++s) {
    whole[s] = totals[s];
    if (grid.chunks > 1) partials[(chunk * kSums + s) * grid.extent.channels + channel] = totals[s];
  }
  if (grid.chunks == 1) Worker::finish(arguments, thread.sample, channel, whole);
}

// Adds up the partial sums. A block takes one pack of one sample, and splits the chunks by thread.
template <class Worker, class Arguments>
__global__ __launch_bounds__(kThreads) void finish_channels_kernel(
    const __grid_constant__ Arguments arguments, const ChannelGrid grid, const float* partials) {
  constexpr int kSums = Worker::kSums;
  constexpr int kShares = kThreads / kChannelPack;
  const int lane = int(threadIdx.x) % kChannelPack;
  const int share = int(threadIdx.x) / kChannelPack;
  const int channel = int(blockIdx.x) * kChannelPack + lane;
  float sums[kSums] = {};
  for (int chunk = share; chunk < grid.chunks; chunk += kShares) {
    const int64_t first = (int64_t{blockIdx.y} * grid.chunks + chunk) * kSums;
    UNROLL
    for (int s = 0; s < kSums; ++s)
      sums[s] += partials[(first + s) * grid.extent.channels + channel];
  }

  __shared__ float staged[kSums][kShares][kChannelPack];
  UNROLL
  for (int s = 0; s < kSums; ++s) staged[s][share][lane] = sums[s];
  __syncthreads();
  if (share != 0) return;
  kernels::Totals<kSums> totals{};
  for (int other = 0; other < kShares; ++other) {
    UNROLL
    for (int s = 0; s < kSums; ++s) totals[s] += staged[s][other][lane];
  }
  Worker::finish(arguments, int(blockIdx.y), channel, totals);
}

// The grid is (part of the plane, plane), and its threads stride over the items.
template <class Worker, class Arguments>
__global__ __launch_bounds__(kThreads) void map_planes_kernel(
    const __grid_constant__ Arguments arguments, int64_t count) {
  const Worker worker(arguments, int(blockIdx.y));
  if (!kernels::is_active(worker)) return;
  const int64_t stride = int64_t{gridDim.x} * kThreads;
  for (int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x; i < count; i += stride) worker(i);
}

// Reduces over the block. Only thread 0 gets the total.
template <class Sum>
__device__ __forceinline__ Sum merge_block(const Sum& mine) {
  __shared__ Sum staged[kThreads];
  staged[threadIdx.x] = mine;
  for (unsigned half = kThreads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) staged[threadIdx.x].merge(staged[threadIdx.x + half]);
  }
  return staged[threadIdx.x];
}

template <class Worker, class Arguments>
__global__ __launch_bounds__(kThreads) void reduce_planes_kernel(
    const __grid_constant__ Arguments arguments, int64_t count, typename Worker::Sum* partials) {
  const Worker worker(arguments, int(blockIdx.y));
  if (!kernels::is_active(worker)) return;
  auto sum = Worker::Sum::identity();
  const int64_t stride = int64_t{gridDim.x} * kThreads;
  for (int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x; i < count; i += stride) {
    sum.merge(worker(i));
  }
  sum = merge_block(sum);
  if (threadIdx.x != 0) return;
  if (gridDim.x == 1) {
    worker.finish(sum);
  } else {
    partials[blockIdx.y * gridDim.x + blockIdx.x] = sum;
  }
}

template <class Worker, class Arguments>
__global__ __launch_bounds__(kThreads) void finish_planes_kernel(
    const __grid_constant__ Arguments arguments, int parts, const typename Worker::Sum* partials) {
  const Worker worker(arguments, int(blockIdx.x));
  if (!kernels::is_active(worker)) return;
  auto sum = Worker::Sum::identity();
  for (int part = int(threadIdx.x); part < parts; part += kThreads) {
    sum.merge(partials[blockIdx.x * parts + part]);
  }
  sum = merge_block(sum);
  if (threadIdx.x == 0) worker.finish(sum);
}

template <class Worker, class Arguments>
__global__ __launch_bounds__(Worker::kThreads) void map_blocks_kernel(
    const __grid_constant__ Arguments arguments) {
  const Worker worker(arguments, int(blockIdx.x));
  if (!kernels::is_active(worker)) return;
  __shared__ typename Worker::Shared shared;
  for (int phase = 0; phase < Worker::kPhases; ++phase) {
    worker(phase, int(threadIdx.x), shared);
    __syncthreads();
  }
}

struct Skeletons : kernels::Scratch {
  static constexpr bool kHasBf16 = true;
  cudaStream_t stream;
};

// This is a constant, and not derived from the SM count, so that every GPU sums in the same order.
constexpr int64_t kBlocksToFillGpu = 1024;

struct ChannelLaunch {
  ChannelGrid grid;
  dim3 blocks;
};

// A thread takes 4 rows, or up to `max_rows` if enough blocks remain to fill the GPU.
inline ChannelLaunch channel_launch(const kernels::Extent& extent, int max_rows) {
  const int packs = extent.channels / kChannelPack;
  const int tiles = ceil_div(packs, 32);
  const int width = ceil_div(packs, tiles);
  const int height = kThreads / width;
  const int64_t to_fill = extent.rows() * tiles / (height * kBlocksToFillGpu);
  const int rows = int(std::clamp<int64_t>(to_fill / 4 * 4, 4, max_rows));
  const int chunks = int(ceil_div(extent.voxels, int64_t{height} * rows));
  return {{extent, width, height, rows, chunks}, dim3(chunks, extent.samples, tiles)};
}

// Reducing a small tensor that fits in L2 takes about as long as a launch. Narrower blocks that
// each cover all of a sample's rows then save the second launch.
inline ChannelLaunch reduction_launch(const kernels::Extent& extent) {
  constexpr int kFewVoxels = 2048, kFewValues = 1 << 21;
  constexpr int kMinWidth = 2;  // packs; in bf16 this is one 32-byte sector per row
  const ChannelLaunch usual = channel_launch(extent, 32);
  if (usual.grid.chunks == 1 || extent.voxels > kFewVoxels ||
      extent.rows() * extent.channels > kFewValues) {
    return usual;
  }
  const int voxels = int(extent.voxels), packs = extent.channels / kChannelPack;
  const int width = std::min(packs, std::max(kThreads / ceil_div(voxels, 4), kMinWidth));
  const int height = kThreads / width;
  return {{extent, width, height, ceil_div(voxels, height), 1},
          dim3(1, extent.samples, ceil_div(packs, width))};
}

template <class Worker, class Arguments>
void map_channels(Skeletons& on, const Arguments& arguments, const kernels::Extent& extent) {
  if (on.measuring()) return;
  const auto [grid, blocks] = channel_launch(extent, 16);
  launch(map_channels_kernel<Worker, Arguments>, {blocks, kThreads}, on.stream, arguments, grid);
}

template <class Worker, class Arguments>
void reduce_channels(Skeletons& on, const Arguments& arguments, const kernels::Extent& extent) {
  const auto [grid, blocks] = reduction_launch(extent);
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
      std::clamp<int64_t>(planes * count / (kThreads * kBlocksToFillGpu), 1, max_items);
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
