// A copy of a convolution's input with a border of zeros, laid out as [sample, pack, d, h, w,
// lane]. Inner loops then need no bounds checks, and neighbouring voxels are a constant distance
// apart.
#pragma once

#include <algorithm>

#include "kernels/cpu/thread_pool.h"
#include "kernels/pack.h"

namespace ingot::cpu {

using kernels::kLanes;

class PaddedVolume {
 public:
  PaddedVolume(int samples, const Index3& size, int channels, const Index3& before,
               const Index3& after)
      : samples_(samples), packs_(ceil_div(channels, kLanes)), size_(size), before_(before) {
    for (int a = 0; a < 3; ++a) padded_[a] = before[a] + size[a] + after[a];
  }

  int64_t pack_stride() const { return volume(padded_) * kLanes; }
  int64_t floats() const { return pack_stride() * packs_ * samples_; }
  // From one voxel to another; the components may be negative.
  int64_t distance(const Index3& step) const { return flatten(step, padded_) * kLanes; }
  // Of a voxel's first channel, with (0, 0, 0) the first voxel inside the border.
  int64_t offset(int sample, const Index3& at) const {
    return pack_stride() * packs_ * sample + distance(before_) + distance(at);
  }

  void fill(float* to, const float* from, ThreadPool& pool) const {
    pool.for_each(int64_t{samples_} * padded_[0], [&](int64_t job) {
      const int sample = int(job / padded_[0]);
      const int d = int(job % padded_[0]) - before_[0];
      for (int h = -before_[1]; h < padded_[1] - before_[1]; ++h) {
        for (int pack = 0; pack < packs_; ++pack) {
          float* row = to + offset(sample, {d, h, 0}) + pack * pack_stride();
          float* start = row - distance({0, 0, before_[2]});
          float* end = start + distance({0, 1, 0});
          if (!contains(size_, {d, h, 0})) {
            std::fill(start, end, 0.F);
            continue;
          }
          const int64_t first = sample * volume(size_) + flatten({d, h, 0}, size_);
          std::fill(start, row, 0.F);
          for (int64_t w = 0; w < size_[2]; ++w) {
            std::memcpy(row + w * kLanes, from + ((first + w) * packs_ + pack) * kLanes,
                        kLanes * sizeof(float));
          }
          std::fill(row + distance({0, 0, size_[2]}), end, 0.F);
        }
      }
    });
  }

 private:
  int samples_;
  int packs_;
  Index3 size_, before_, padded_{};
};

}  // namespace ingot::cpu
