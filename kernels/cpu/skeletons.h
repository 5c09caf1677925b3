// The skeletons of kernels/core/skeletons.h on CPU threads.
#pragma once

#include <algorithm>
#include <atomic>

#include "kernels/core/skeletons.h"
#include "kernels/cpu/simd/microkernels.h"
#include "kernels/cpu/thread_pool.h"

namespace ingot::cpu {

struct Skeletons : kernels::Scratch {
  static constexpr bool kHasBf16 = false;
  ThreadPool& pool;
  const Microkernels& simd;
};

inline void require_float32(DType dtype) {
  if (dtype != DType::f32) throw std::invalid_argument("the CPU computes only in float32");
}

// Calls job(index, scratch) for each index below `count`. Each thread has its own `floats` of
// scratch memory, which therefore stay in its cache.
inline void for_each_with_scratch(Skeletons& on, int64_t count, int64_t floats,
                                  const std::function<void(int64_t, float*)>& job) {
  const int64_t threads = std::min<int64_t>(on.pool.size(), count);
  const int64_t pitch = round_up<int64_t>(floats, 64);
  float* const scratch = on.scratch<float>(threads * pitch);
  if (on.measuring()) return;
  std::atomic<int64_t> next = 0;
  on.pool.for_each(threads, [&](int64_t thread) {
    for (int64_t index = next++; index < count; index = next++)
      job(index, scratch + thread * pitch);
  });
}

// Cuts a tensor's rows into jobs of 16 tiles. A tile is traversed once for each pack of channels,
// so it is sized to fit in L1.
struct ChannelJobs {
  int64_t tile_rows;
  int64_t job_rows;
  int64_t per_sample;
  kernels::Extent extent;

  explicit ChannelJobs(const kernels::Extent& whole)
      : tile_rows(std::max(2048 / whole.channels, 16)),
        job_rows(tile_rows * 16),
        per_sample(ceil_div(whole.voxels, job_rows)),
        extent(whole) {}

  int64_t count() const { return extent.samples * per_sample; }

  // Calls visit(sample, channel, first row, end row).
  void for_tiles(int64_t job, const auto& visit) const {
    const int sample = int(job / per_sample);
    const int64_t first = sample * extent.voxels + job % per_sample * job_rows;
    const int64_t end = std::min(first + job_rows, (sample + 1) * extent.voxels);
    for (int64_t row = first; row < end; row += tile_rows) {
      for (int channel = 0; channel < extent.channels; channel += kernels::kChannelPack) {
        visit(sample, channel, row, std::min(row + tile_rows, end));
      }
    }
  }
};

template <class Worker, class Arguments>
void map_channels(Skeletons& on, const Arguments& arguments, const kernels::Extent& extent) {
  if (on.measuring()) return;
  const ChannelJobs jobs(extent);
  on.pool.for_each(jobs.count(), [&](int64_t job) {
    jobs.for_tiles(job, [&](int sample, int channel, int64_t first, int64_t end) {
      const Worker worker(arguments, sample, channel);
      for (int64_t row = first; row < end; ++row) worker.store(row, worker.load(row));
    });
  });
}

template <class Worker, class Arguments>
void reduce_channels(Skeletons& on, const Arguments& arguments, const kernels::Extent& extent) {
  constexpr int kSums = Worker::kSums;
  const ChannelJobs jobs(extent);
  const int64_t channels = extent.channels;
  float* partials = on.scratch<float>(jobs.count() * kSums * channels);
  if (on.measuring()) return;

  on.pool.for_each(jobs.count(), [&](int64_t job) {
    float* partial = partials + job * kSums * channels;
    std::fill_n(partial, kSums * channels, 0.F);
    jobs.for_tiles(job, [&](int sample, int channel, int64_t first, int64_t end) {
      const Worker worker(arguments, sample, channel);
      kernels::Terms<kSums> sums{};
      for (int64_t row = first; row < end; ++row) {
        const auto terms = worker.terms(worker.load(row));
        for (int s = 0; s < kSums; ++s) sums.of[s] += terms.of[s];
      }
      for (int s = 0; s < kSums; ++s) {
        float* at = partial + s * channels + channel;
        kernels::store8(at, kernels::load8(at) + sums.of[s]);
      }
    });
  });
  for (int sample = 0; sample < extent.samples; ++sample) {
    for (int channel = 0; channel < channels; ++channel) {
      kernels::Totals<kSums> totals{};
      for (int64_t job = sample * jobs.per_sample; job < (sample + 1) * jobs.per_sample; ++job) {
        for (int s = 0; s < kSums; ++s)
          totals[s] += partials[(job * kSums + s) * channels + channel];
      }
      Worker::finish(arguments, sample, channel, totals);
    }
  }
}

constexpr int64_t kItemsPerJob = 4096;

// Calls visit(job, worker, first item, end item) on each part of each active plane.
template <class Worker, class Arguments>
void for_plane_parts(Skeletons& on, const Arguments& arguments, int planes, int64_t count,
                     const auto& visit) {
  const int64_t parts = ceil_div(count, kItemsPerJob);
  on.pool.for_each(planes * parts, [&](int64_t job) {
    const Worker worker(arguments, int(job / parts));
    const int64_t first = job % parts * kItemsPerJob;
    if (kernels::is_active(worker))
      visit(job, worker, first, std::min(first + kItemsPerJob, count));
  });
}

template <class Worker, class Arguments>
void map_planes(Skeletons& on, const Arguments& arguments, int planes, int64_t count) {
  if (on.measuring()) return;
  for_plane_parts<Worker>(on, arguments, planes, count,
                          [](int64_t, const Worker& worker, int64_t first, int64_t end) {
                            for (int64_t i = first; i < end; ++i) worker(i);
                          });
}

template <class Worker, class Arguments>
void reduce_planes(Skeletons& on, const Arguments& arguments, int planes, int64_t count) {
  using Sum = typename Worker::Sum;
  const int64_t parts = ceil_div(count, kItemsPerJob);
  Sum* partials = on.scratch<Sum>(planes * parts);
  if (on.measuring()) return;

  for_plane_parts<Worker>(on, arguments, planes, count,
                          [&](int64_t job, const Worker& worker, int64_t first, int64_t end) {
                            Sum sum = Sum::identity();
                            for (int64_t i = first; i < end; ++i) sum.merge(worker(i));
                            partials[job] = sum;
                          });
  for (int plane = 0; plane < planes; ++plane) {
    const Worker worker(arguments, plane);
    if (!kernels::is_active(worker)) continue;
    Sum total = Sum::identity();
    for (int64_t part = 0; part < parts; ++part) total.merge(partials[plane * parts + part]);
    worker.finish(total);
  }
}

template <class Worker, class Arguments>
void map_blocks(Skeletons& on, const Arguments& arguments, int blocks) {
  if (on.measuring()) return;
  on.pool.for_each(blocks, [&](int64_t block) {
    const Worker worker(arguments, int(block));
    if (!kernels::is_active(worker)) return;
    typename Worker::Shared shared;
    for (int phase = 0; phase < Worker::kPhases; ++phase) {
      for (int thread = 0; thread < Worker::kThreads; ++thread) worker(phase, thread, shared);
    }
  });
}

}  // namespace ingot::cpu
