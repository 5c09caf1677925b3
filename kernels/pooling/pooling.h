// 2x2 pooling and nearest-neighbour upsampling, between a *fine* image and a *coarse* one of half
// its height and width. Each thread handles a whole 2x2 block.
#pragma once

#include "kernels/core/skeletons.h"

namespace ingot::kernels {

struct Pool {
  static constexpr std::string_view name = "pool";
  enum class Kind : uint8_t {
    largest,       // y is coarse: max pooling of `fine`
    largest_grad,  // y is fine: dy in `coarse` goes to the first maximum, plus any `other`
    sum,           // y is coarse: `factor` times the sum of each block of `fine`
    repeat,        // y is fine: `factor` times `coarse`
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

// Returns the fine row of one corner of the block whose coarse pixel is at `row`.
HOST_DEVICE int64_t fine_row(int64_t row, int corner, int coarse_width) {
  const int column = int(row) % coarse_width;
  return 4 * (row - column) + (2 * column + corner / 2 * 2 * coarse_width + corner % 2);
}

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

  HOST_DEVICE Loaded load(int64_t row) const {
    Loaded in{};
    UNROLL
    for (int i = 0; i < kBlock; ++i) {
      if (K != Kind::repeat) in.fine[i] = fine.load(fine_row(row, i, width));
    }
    if constexpr (K == Kind::largest_grad || K == Kind::repeat) in.coarse = coarse.load(row);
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
    if constexpr (K == Kind::repeat) {
      UNROLL
      for (int i = 0; i < kBlock; ++i) y.store(fine_row(row, i, width), in.coarse.widen() * factor);
    } else if constexpr (K == Kind::largest_grad) {
      Pack<T> added[kBlock] = {};
      UNROLL
      for (int i = 0; i < kBlock; ++i) {
        if (other) added[i] = other.load(fine_row(row, i, width));
      }
      const Float8 largest = pooled(in);
      Float8 unclaimed = in.coarse.widen();
      UNROLL
      for (int i = 0; i < kBlock; ++i) {
        const Float8 shortfall = largest - in.fine[i].widen();
        y.store(fine_row(row, i, width),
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
    case K::repeat:
      return map_channels<PoolWorker<T, K::repeat>>(on, k, k.coarse_extent);
  }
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
