// Layer norm over each row's channels, whose count must be a multiple of kChannelPack. Eight
// threads share a row, which stays in L1 between the phases. The forward pass saves no statistics,
// so the backward pass computes them again.
#pragma once

#include "kernels/elementwise/residual_workers.h"

namespace ingot::kernels {

struct LayerNormInputs {
  Extent extent;
  float epsilon;
  Rows x;
  const float* weight;
};

// One thread's packs of one row.
template <class T>
class RowPart {
 public:
  static constexpr int kThreads = 256;
  static constexpr int kPerRow = 8;
  using Partials = std::array<float, kThreads>;

  static int blocks(const Extent& extent) {
    return int(ceil_div<int64_t>(extent.rows(), kThreads / kPerRow));
  }

  HOST_DEVICE RowPart(const LayerNormInputs& in, int block, int thread)
      : row(int64_t{block} * (kThreads / kPerRow) + thread / kPerRow), in_(in), thread_(thread) {}

  HOST_DEVICE bool exists() const { return row < in_.extent.rows(); }
  HOST_DEVICE bool is_first() const { return thread_ % kPerRow == 0; }
  HOST_DEVICE Float8 read(const Rows& rows, int channel) const {
    return Column<T>(rows, channel).load(row).widen();
  }
  template <class Visit>
  HOST_DEVICE void for_packs(const Visit& visit) const {
    for (int c = thread_ % kPerRow * kChannelPack; c < in_.extent.channels;
         c += kPerRow * kChannelPack)
      visit(c);
  }
  template <class Term>
  HOST_DEVICE void sum_into(Partials& partials, const Term& term) const {
    Float8 sums{};
    for_packs([&](int channel) { sums = sums + term(channel); });
    float total = 0;
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) total += sums[i];
    partials[thread_] = total;
  }
  // Returns the row's mean, from the partial sums that its threads wrote in an earlier phase.
  HOST_DEVICE float mean(const Partials& partials) const {
    float total = 0;
    UNROLL
    for (int i = 0; i < kPerRow; ++i) total += partials[thread_ / kPerRow * kPerRow + i];
    return total / float(in_.extent.channels);
  }
  HOST_DEVICE float inverse_stddev(const Partials& squares) const {
    return 1 / sqrtf(mean(squares) + in_.epsilon);
  }

  const int64_t row;

 private:
  const LayerNormInputs& in_;
  int thread_;
};

struct LayerNorm {
  static constexpr std::string_view name = "layer_norm";
  DType dtype;
  LayerNormInputs in;
  const float* bias;
  Rows y;
  ResidualAdd sum = {};  // if set, a fused residual add that first produces x
};

template <class T>
struct LayerNormWorker {
  static constexpr int kThreads = RowPart<T>::kThreads;
  static constexpr int kPhases = 3;
  struct Shared {
    typename RowPart<T>::Partials values, squares;
  };

  const LayerNorm& k;
  int block;

  HOST_DEVICE LayerNormWorker(const LayerNorm& kernel, int index) : k(kernel), block(index) {}
  HOST_DEVICE void operator()(int phase, int thread, Shared& shared) const {
    const RowPart<T> part(k.in, block, thread);
    if (!part.exists()) return;
    if (phase == 0) {
      return part.sum_into(shared.values, [&](int channel) {
        if (k.sum.y.data) {
          const ResidualAddWorker<T> adder(k.sum, int(part.row / k.in.extent.voxels), channel);
          adder.store(part.row, adder.load(part.row));
        }
        return part.read(k.in.x, channel);
      });
    }
    const float mean = part.mean(shared.values);
    const auto centred = [&](int channel) { return part.read(k.in.x, channel) - mean; };
    if (phase == 1)
      return part.sum_into(shared.squares, [&](int c) { return centred(c) * centred(c); });
    const float scale = part.inverse_stddev(shared.squares);
    part.for_packs([&](int c) {
      Column<T>(k.y, c).store(part.row,
                              centred(c) * scale * load8(k.in.weight + c) + load8(k.bias + c));
    });
  }
};

template <class T>
void run(auto& on, const LayerNorm& k) {
  map_blocks<LayerNormWorker<T>>(on, k, RowPart<T>::blocks(k.in.extent));
}

struct LayerNormGrad {
  static constexpr std::string_view name = "layer_norm_grad";
  DType dtype;
  LayerNormInputs in;
  Rows dy;
  Rows other;  // another gradient of x to add, if any
  Rows dx;
  float* weight_grad;  // either may be null
  float* bias_grad;
};

struct LayerNormGradPass : LayerNormGrad {
  std::array<float, 2>* statistics;  // each row's mean and inverse stddev
};

template <class T>
struct LayerNormGradWorker {
  static constexpr int kThreads = RowPart<T>::kThreads;
  static constexpr int kPhases = 3;
  struct Shared {
    typename RowPart<T>::Partials values, gradients, squares, products;
  };

  const LayerNormGradPass& k;
  int block;

  HOST_DEVICE LayerNormGradWorker(const LayerNormGradPass& pass, int index)
      : k(pass), block(index) {}
  HOST_DEVICE void operator()(int phase, int thread, Shared& shared) const {
    const RowPart<T> part(k.in, block, thread);
    if (!part.exists()) return;
    const auto gradient = [&](int c) { return part.read(k.dy, c) * load8(k.in.weight + c); };
    if (phase == 0) {
      part.sum_into(shared.values, [&](int c) { return part.read(k.in.x, c); });
      return part.sum_into(shared.gradients, gradient);
    }
    const float mean = part.mean(shared.values);
    const auto centred = [&](int c) { return part.read(k.in.x, c) - mean; };
    if (phase == 1) {
      part.sum_into(shared.squares, [&](int c) { return centred(c) * centred(c); });
      return part.sum_into(shared.products, [&](int c) { return centred(c) * gradient(c); });
    }
    const float scale = part.inverse_stddev(shared.squares);
    const float through_mean = part.mean(shared.gradients);
    const float through_variance = part.mean(shared.products) * scale * scale;
    part.for_packs([&](int c) {
      const Float8 own = (gradient(c) - through_mean - centred(c) * through_variance) * scale;
      Column<T>(k.dx, c).store(part.row, k.other.data ? own + part.read(k.other, c) : own);
    });
    if (part.is_first()) k.statistics[part.row] = {mean, scale};
  }
};

template <class T>
struct LayerNormSumsWorker {
  static constexpr int kSums = 2;
  struct Loaded {
    Pack<T> x, dy;
    std::array<float, 2> statistics;
  };

  Column<T> x, dy;
  const std::array<float, 2>* statistics;

  HOST_DEVICE LayerNormSumsWorker(const LayerNormGradPass& k, int /*sample*/, int channel)
      : x(k.in.x, channel), dy(k.dy, channel), statistics(k.statistics) {}
  HOST_DEVICE Loaded load(int64_t row) const {
    return {x.load(row), dy.load(row), statistics[row]};
  }
  HOST_DEVICE Terms<2> terms(const Loaded& in) const {
    const Float8 gradient = in.dy.widen();
    return {{gradient * (in.x.widen() - in.statistics[0]) * in.statistics[1], gradient}};
  }
  HOST_DEVICE static void finish(const LayerNormGradPass& k, int /*sample*/, int channel,
                                 const Totals<2>& totals) {
    if (k.weight_grad) k.weight_grad[channel] = float(totals[0]);
    if (k.bias_grad) k.bias_grad[channel] = float(totals[1]);
  }
};

template <class T>
void run(auto& on, const LayerNormGrad& k) {
  const Extent& extent = k.in.extent;
  const LayerNormGradPass pass{k, on.template scratch<std::array<float, 2>>(extent.rows())};
  map_blocks<LayerNormGradWorker<T>>(on, pass, RowPart<T>::blocks(extent));
  reduce_channels<LayerNormSumsWorker<T>>(on, pass, Extent{1, extent.rows(), extent.channels});
}

}  // namespace ingot::kernels
