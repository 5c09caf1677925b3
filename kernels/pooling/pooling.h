// Pooling and nearest-neighbour upsampling, between a *fine* tensor and a *coarse* one. Each thread
// handles a whole block.
#pragma once

#include "kernels/core/skeletons.h"

namespace ingot::kernels {

// 2x2 in height and width. Forward, y is coarse. Given `dy`, y is fine: dy goes to the first
// maximum of each block, plus any `other`.
struct MaxPool {
  static constexpr std::string_view name = "max_pool";
  DType dtype;
  Extent coarse_extent;
  int coarse_width;
  Rows y;
  Rows fine;
  Rows dy = {};
  Rows other = {};
};

// Returns the fine row of one corner of the block whose coarse pixel is at `row`.
HOST_DEVICE int64_t fine_row(int64_t row, int corner, int coarse_width) {
  const int column = int(row) % coarse_width;
  return 4 * (row - column) + (2 * column + corner / 2 * 2 * coarse_width + corner % 2);
}

template <class T, bool IsGradient>
struct MaxPoolWorker {
  static constexpr int kBlock = 4;
  struct Loaded {
    Pack<T> fine[kBlock], dy;
  };

  Column<T> y, fine, dy, other;
  int width;

  HOST_DEVICE MaxPoolWorker(const MaxPool& k, int /*sample*/, int channel)
      : y(k.y, channel),
        fine(k.fine, channel),
        dy(k.dy, channel),
        other(k.other, channel),
        width(k.coarse_width) {}

  HOST_DEVICE Loaded load(int64_t row) const {
    Loaded in{};
    UNROLL
    for (int i = 0; i < kBlock; ++i) in.fine[i] = fine.load(fine_row(row, i, width));
    if constexpr (IsGradient) in.dy = dy.load(row);
    return in;
  }
  HOST_DEVICE static Float8 pooled(const Loaded& in) {
    Float8 result = in.fine[0].widen();
    UNROLL
    for (int i = 1; i < kBlock; ++i) {
      const Float8 next = in.fine[i].widen();
      result = where_positive(next - result, next, result);
    }
    return result;
  }
  HOST_DEVICE void store(int64_t row, const Loaded& in) const {
    if constexpr (IsGradient) {
      Pack<T> added[kBlock] = {};
      UNROLL
      for (int i = 0; i < kBlock; ++i) {
        if (other) added[i] = other.load(fine_row(row, i, width));
      }
      const Float8 largest = pooled(in);
      Float8 unclaimed = in.dy.widen();
      UNROLL
      for (int i = 0; i < kBlock; ++i) {
        const Float8 shortfall = largest - in.fine[i].widen();
        y.store(fine_row(row, i, width),
                where_positive(shortfall, Float8{}, unclaimed) + added[i].widen());
        unclaimed = where_positive(shortfall, unclaimed, Float8{});
      }
    } else {
      y.store(row, pooled(in));
    }
  }
};

template <class T>
void run(auto& on, const MaxPool& k) {
  if (k.dy.data) return map_channels<MaxPoolWorker<T, true>>(on, k, k.coarse_extent);
  map_channels<MaxPoolWorker<T, false>>(on, k, k.coarse_extent);
}

// y is `factor` times the sum of each block of x or, with `repeats`, times each voxel of x repeated
// over a block. A block has one or two voxels along each axis.
struct SumPool {
  static constexpr std::string_view name = "sum_pool";
  DType dtype;
  bool repeats;
  Extent coarse_extent;
  Index3 coarse_size, block;
  float factor;
  Rows y, x;
};

template <class T, bool Repeats>
struct SumPoolWorker : WorkerBase<SumPool> {
  using WorkerBase::WorkerBase;

  // Calls visit(fine row) for each voxel of the block whose coarse voxel is at `row`.
  HOST_DEVICE void for_block(int64_t row, const auto& visit) const {
    const int64_t first = sample * k.coarse_extent.voxels;
    Index3 at = unflatten(row - first, k.coarse_size);
    Index3 size;
    UNROLL
    for (int a = 0; a < 3; ++a) at[a] *= k.block[a], size[a] = k.coarse_size[a] * k.block[a];
    const int64_t corner = first * volume(k.block) + flatten(at, size);
    UNROLL
    for (int i = 0; i < 8; ++i) {
      const Index3 offset{i / 4, i / 2 % 2, i % 2};
      if (contains(k.block, offset)) visit(corner + flatten(offset, size));
    }
  }
  HOST_DEVICE Float8 load(int64_t row) const {
    const Column<T> x(k.x, channel);
    Float8 sum{};
    if constexpr (Repeats) {
      sum = x.load(row).widen();
    } else {
      for_block(row, [&](int64_t fine) { sum = sum + x.load(fine).widen(); });
    }
    return sum * k.factor;
  }
  HOST_DEVICE void store(int64_t row, const Float8& values) const {
    const Column<T> y(k.y, channel);
    if constexpr (Repeats) {
      for_block(row, [&](int64_t fine) { y.store(fine, values); });
    } else {
      y.store(row, values);
    }
  }
};

template <class T>
void run(auto& on, const SumPool& k) {
  if (k.repeats) return map_channels<SumPoolWorker<T, true>>(on, k, k.coarse_extent);
  map_channels<SumPoolWorker<T, false>>(on, k, k.coarse_extent);
}

// y = fine + upsample(coarse), where an hourglass's two branches meet. Each branch ends in a
// residual sum a + b + bias, which is fused here and never stored.
struct AddUpsampled {
  static constexpr std::string_view name = "add_upsampled";
  struct ResidualSum {
    Rows a, b;
    const float* bias;
  };

  DType dtype;
  Extent coarse_extent;
  int coarse_width;
  Rows y;
  ResidualSum fine, coarse;
};

template <class T>
struct AddUpsampledWorker {
  static constexpr int kBlock = 4;
  struct Loaded {
    Pack<T> fine[kBlock][2], coarse[2];
  };

  Column<T> y, fine[2], coarse[2];
  Float8 biases;
  int width;

  HOST_DEVICE AddUpsampledWorker(const AddUpsampled& k, int /*sample*/, int channel)
      : y(k.y, channel),
        fine{{k.fine.a, channel}, {k.fine.b, channel}},
        coarse{{k.coarse.a, channel}, {k.coarse.b, channel}},
        biases(load8(k.fine.bias + channel) + load8(k.coarse.bias + channel)),
        width(k.coarse_width) {}
  HOST_DEVICE Loaded load(int64_t row) const {
    Loaded in;
    UNROLL
    for (int term = 0; term < 2; ++term) {
      in.coarse[term] = coarse[term].load(row);
      UNROLL
      for (int i = 0; i < kBlock; ++i) in.fine[i][term] = fine[term].load(fine_row(row, i, width));
    }
    return in;
  }
  HOST_DEVICE void store(int64_t row, const Loaded& in) const {
    const Float8 shared = in.coarse[0].widen() + in.coarse[1].widen() + biases;
    UNROLL
    for (int i = 0; i < kBlock; ++i)
      y.store(fine_row(row, i, width), in.fine[i][0].widen() + in.fine[i][1].widen() + shared);
  }
};

template <class T>
void run(auto& on, const AddUpsampled& k) {
  map_channels<AddUpsampledWorker<T>>(on, k, k.coarse_extent);
}

}  // namespace ingot::kernels
