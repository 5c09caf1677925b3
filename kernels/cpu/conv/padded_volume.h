// A copy of a convolution's source with a border of zeros, so inner loops need no bounds checks. It
// is channels-last like the source, so adjacent taps along W are contiguous in memory.
#pragma once

#include <algorithm>
#include <span>

#include "kernels/core/pack.h"
#include "kernels/cpu/thread_pool.h"

namespace ingot::cpu {

using kernels::kChannelPack;

// Inner loops use this type because, with load8 and store8, GCC spills their sums to memory.
typedef kernels::Float8 UnalignedFloat8 __attribute__((aligned(sizeof(float))));

// A strided box of voxels in each sample, described by offsets in floats.
struct Lattice {
  int samples;
  Index3 count;
  int64_t first;
  std::array<int64_t, 4> steps;  // strides of the sample, depth, height and width

  // Selects every `stride`-th voxel from `start`, in a tensor with `pitch` floats per voxel.
  static Lattice within(const Index3& size, int64_t pitch, int samples, const Index3& start,
                        const Index3& stride, const Index3& count) {
    const int64_t row = pitch * size[2], slice = row * size[1];
    return {samples,
            count,
            pitch * flatten(start, size),
            {slice * size[0], slice * stride[0], row * stride[1], pitch * stride[2]}};
  }

  int64_t voxels() const { return samples * volume(count); }

  // Fills `offsets` with the offsets of consecutive voxels, starting at number `voxel`.
  void list_offsets(int64_t voxel, std::span<int64_t> offsets) const {
    int64_t sample = voxel / volume(count);
    auto [d, h, w] = unflatten(voxel % volume(count), count);
    for (auto next = offsets.begin(); next != offsets.end(); w = 0) {
      const int64_t row = first + sample * steps[0] + d * steps[1] + h * steps[2];
      for (; w < count[2] && next != offsets.end(); ++w) *next++ = row + w * steps[3];
      if (++h == count[1]) h = 0, ++d;
      if (d == count[0]) d = 0, ++sample;
    }
  }
};

class PaddedVolume {
 public:
  // A source with fewer channels than a pack, such as an image, is stored without channel padding.
  PaddedVolume(const void* source, int samples, const Index3& size, int channels,
               const Index3& before, const Index3& after)
      : source_(static_cast<const float*>(source)),
        samples_(samples),
        pitch_(channels < kChannelPack ? channels : round_up(channels, kChannelPack)),
        size_(size),
        before_(before) {
    for (int a = 0; a < 3; ++a) padded_[a] = before[a] + size[a] + after[a];
  }

  // The buffer ends with a spare pack, so that a whole vector can be loaded from any voxel.
  int64_t floats() const {
    return round_up<int64_t>(samples_ * volume(padded_) * pitch_ + kChannelPack, kChannelPack);
  }
  // Converts a displacement in voxels, which may be negative, to an offset in floats.
  int64_t distance(const Index3& step) const { return flatten(step, padded_) * pitch_; }
  // The lattice starts at the first voxel inside the border.
  Lattice lattice(const Index3& stride, const Index3& count) const {
    return Lattice::within(padded_, pitch_, samples_, before_, stride, count);
  }

  void fill(float* to, ThreadPool& pool) const {
    constexpr int64_t kJobFloats = 1 << 14;
    const int64_t rows = int64_t{samples_} * padded_[0] * padded_[1];
    const int64_t row_floats = distance({0, 1, 0});
    const int64_t job_rows = ceil_div(kJobFloats, row_floats);
    pool.for_each(ceil_div(rows, job_rows), [&](int64_t job) {
      for (int64_t row = job * job_rows; row < std::min((job + 1) * job_rows, rows); ++row)
        fill_row(to + row * row_floats, unflatten(row, {samples_, padded_[0], padded_[1]}));
    });
    std::fill_n(to + rows * row_floats, kChannelPack, 0.F);
  }

 private:
  void fill_row(float* to, const Index3& row) const {
    float* end = to + distance({0, 1, 0});
    const Index3 at{row[1] - before_[0], row[2] - before_[1], 0};
    if (contains(size_, at)) {
      const float* from =
          source_ + (row[0] * volume(size_) + flatten(at, size_)) * round_up(pitch_, kChannelPack);
      to = std::fill_n(to, distance({0, 0, before_[2]}), 0.F);
      if (pitch_ < kChannelPack) {
        for (int c = 0; c < pitch_; ++c) {
          for (int64_t w = 0; w < size_[2]; ++w) to[w * pitch_ + c] = from[w * kChannelPack + c];
        }
      } else {
        std::copy_n(from, distance({0, 0, size_[2]}), to);
      }
      to += distance({0, 0, size_[2]});
    }
    std::fill(to, end, 0.F);
  }

  const float* source_;
  int samples_;
  int pitch_;
  Index3 size_, before_, padded_{};
};

}  // namespace ingot::cpu
