// Between a picture and one of half its height and width. A thread takes a whole 2x2 block.
#pragma once

#include "kernels/skeletons.h"

namespace ingot::kernels {

struct Pool {
  enum class Kind : uint8_t {
    largest,        // y is coarse: the largest of each block of `fine`
    largest_grad,   // y is fine: `coarse` at the first largest of `fine`, plus any `other`
    sum,            // y is coarse: `factor` times the sum of each block of `fine`
    add_upsampled,  // y is fine: any `fine`, plus `factor` times `coarse`
  };

  Kind kind;
  DType dtype;
  Extent coarse_extent;
  int coarse_width;
  Rows y;
  Rows fine;
  Rows coarse = {};
  Rows other = {};
  float factor = 1;
};

template <class T, Pool::Kind K>
struct PoolWorker {
  using Kind = Pool::Kind;
  static constexpr int kBlock = 4;
  struct Loaded {
    Pack<T> fine[kBlock], coarse;
  };

  Column<T> y, fine, coarse, other;
  int width;
  float factor;

  HOST_DEVICE PoolWorker(const Pool& k, int /*sample*/, int channel)
      : y(k.y, channel),
        fine(k.fine, channel),
        coarse(k.coarse, channel),
        other(k.other, channel),
        width(k.coarse_width),
        factor(k.factor) {}

  HOST_DEVICE int64_t fine_row(int64_t row, int corner) const {
    const int column = int(row) % width;
    return 4 * (row - column) + (2 * column + corner / 2 * 2 * width + corner % 2);
  }
  HOST_DEVICE Loaded load(int64_t row) const {
    Loaded in{};
    UNROLL
    for (int i = 0; i < kBlock; ++i) {
      if (K != Kind::add_upsampled || fine) in.fine[i] = fine.load(fine_row(row, i));
    }
    if constexpr (K == Kind::largest_grad || K == Kind::add_upsampled) in.coarse = coarse.load(row);
    return in;
  }
  HOST_DEVICE static Float8 pooled(const Loaded& in) {
    Float8 result = in.fine[0].widen();
    UNROLL
    for (int i = 1; i < kBlock; ++i) {
      const Float8 next = in.fine[i].widen();
      result = K == Kind::sum ? result + next : where_positive(next - result, next, result);
    }
    return result;
  }
  HOST_DEVICE void store(int64_t row, const Loaded& in) const {
    if constexpr (K == Kind::add_upsampled) {
      UNROLL
      for (int i = 0; i < kBlock; ++i)
        y.store(fine_row(row, i), in.fine[i].widen() + in.coarse.widen() * factor);
    } else if constexpr (K == Kind::largest_grad) {
      Pack<T> added[kBlock] = {};
      UNROLL
      for (int i = 0; i < kBlock; ++i) {
        if (other) added[i] = other.load(fine_row(row, i));
      }
      const Float8 largest = pooled(in);
      Float8 unclaimed = in.coarse.widen();
      UNROLL
      for (int i = 0; i < kBlock; ++i) {
        const Float8 shortfall = largest - in.fine[i].widen();
        y.store(fine_row(row, i),
                where_positive(shortfall, Float8{}, unclaimed) + added[i].widen());
        unclaimed = where_positive(shortfall, unclaimed, Float8{});
      }
    } else {
      y.store(row, K == Kind::sum ? pooled(in) * factor : pooled(in));
    }
  }
};

template <class T>
void run(auto& on, const Pool& k) {
  using K = Pool::Kind;
  switch (k.kind) {
    case K::largest:
      return map_channels<PoolWorker<T, K::largest>>(on, k, k.coarse_extent);
    case K::largest_grad:
      return map_channels<PoolWorker<T, K::largest_grad>>(on, k, k.coarse_extent);
    case K::sum:
      return map_channels<PoolWorker<T, K::sum>>(on, k, k.coarse_extent);
    case K::add_upsampled:
      return map_channels<PoolWorker<T, K::add_upsampled>>(on, k, k.coarse_extent);
  }
}

}  // namespace ingot::kernels
