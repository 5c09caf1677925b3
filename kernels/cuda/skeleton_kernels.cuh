// The skeletons of kernels/core/skeletons.h as CUDA kernels. All are bound by memory, so they aim
// at coalesced 128-bit accesses with several in flight for each thread. Reductions use no atomics,
// and so take a second launch unless one block covers all that it sums.
#pragma once

#include "kernels/core/skeletons.h"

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
  bool busy;
};

__device__ __forceinline__ ChannelThread place_thread(const ChannelGrid& grid, unsigned chunk,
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

// Issues a batch of loads before using the first. The compiler cannot do this for us, since an
// output may be an input too.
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
  // From the end: a map usually follows a reduction of its input, whose last rows are still in L2.
  const ChannelThread thread =
      place_thread(grid, gridDim.x - 1 - blockIdx.x, gridDim.y - 1 - blockIdx.y);
  if (!thread.busy) return;
  const Worker worker(arguments, thread.sample, thread.channel);
  for_rows(worker, thread, grid.height,
           [&](int64_t row, const auto& loaded) { worker.store(row, loaded); });
}

// partials is [sample, chunk, sum, channel].
template <class Worker, class Arguments>
__global__ __launch_bounds__(kThreads) void reduce_channels_kernel(
    const __grid_constant__ Arguments arguments, const ChannelGrid grid, float* partials) {
  constexpr int kSums = Worker::kSums;
  const ChannelThread thread = place_thread(grid, blockIdx.x, blockIdx.y);
  kernels::Terms<kSums> sums{};
  if (thread.busy) {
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

// A block for each pack of each sample, whose threads share out the chunks.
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

// The result is valid in thread 0.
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

}  // namespace ingot::cuda
