#pragma once

#include "kernels/norm/batch_norm.h"
#include "kernels/norm/norm_workers.h"

namespace ingot::kernels {

template <class T>
struct BatchMomentsWorker : NormStatisticsWorker<T> {
  using NormStatisticsWorker<T>::NormStatisticsWorker;

  HOST_DEVICE static void finish(const BatchMoments& k, int /*sample*/, int channel,
                                 const Totals<2>& totals) {
    const auto [mean, variance] = NormStatisticsWorker<T>::moments(k, 0, channel, totals);
    float* column = k.statistics + channel;
    const int64_t row = k.extent.channels;
    column[Moment::kMean * row] = float(mean);
    column[Moment::kVariance * row] = float(variance);
    column[Moment::kValues * row] = channel < k.real_channels ? float(k.extent.voxels) : 0;
  }
};

template <class T>
void run(auto& on, const BatchMoments& k) {
  reduce_channels<BatchMomentsWorker<T>>(on, k, k.extent);
}

struct BatchStatisticsWorker {
  struct Pooled {
    double mean = 0, variance = 0, values = 0;
  };
  const BatchStatistics& k;
  int64_t row;

  HOST_DEVICE BatchStatisticsWorker(const BatchStatistics& kernel, int /*plane*/)
      : k(kernel), row(round_up(k.real_channels, kChannelPack)) {}

  HOST_DEVICE float bias(int64_t channel) const { return k.bias ? k.bias[channel] : 0; }
  // Merges the ranks' moments about their common mean, so that a large mean does not cancel the
  // variance.
  HOST_DEVICE Pooled pool(int64_t channel) const {
    const auto of = [&](int rank, Moment::Row which) -> double {
      return k.moments[(rank * Moment::kCount + which) * row + channel];
    };
    Pooled all;
    for (int rank = 0; rank < k.ranks; ++rank) all.values += of(rank, Moment::kValues);
    for (int rank = 0; rank < k.ranks; ++rank)
      all.mean += of(rank, Moment::kValues) / all.values * of(rank, Moment::kMean);
    for (int rank = 0; rank < k.ranks; ++rank) {
      const double offset = of(rank, Moment::kMean) - all.mean;
      all.variance +=
          of(rank, Moment::kValues) / all.values * (of(rank, Moment::kVariance) + offset * offset);
    }
    return all;
  }
  HOST_DEVICE void track(int64_t channel, const Pooled& batch) const {
    const auto unbiased = float(batch.variance * batch.values / std::max(batch.values - 1, 1.0));
    if (!std::isfinite(unbiased)) return;
    k.running_mean[channel] +=
        k.momentum * (float(batch.mean) + bias(channel) - k.running_mean[channel]);
    k.running_variance[channel] += k.momentum * (unbiased - k.running_variance[channel]);
  }
  HOST_DEVICE void operator()(int64_t channel) const { store(channel, pool(channel)); }
  HOST_DEVICE void store(int64_t channel, const Pooled& batch) const {
    const bool real = channel < k.real_channels;
    Pooled used{k.running_mean[channel] - bias(channel), k.running_variance[channel]};
    if (real && batch.values > 0) {
      used = batch;
      track(channel, used);
    }
    float* column = k.statistics + channel;
    column[BatchStatistic::kMean * row] = float(used.mean);
    column[BatchStatistic::kInverseStddev * row] =
        real ? float(1 / sqrt(used.variance + k.epsilon)) : 0;
    column[BatchStatistic::kInverseCount * row] = used.values > 0 ? float(1 / used.values) : 0;
  }
};

template <class T>
void run(auto& on, const BatchStatistics& k) {
  map_planes<BatchStatisticsWorker>(on, k, 1, round_up(k.real_channels, kChannelPack));
}

template <class T>
struct LocalBatchStatisticsWorker : NormStatisticsWorker<T> {
  using NormStatisticsWorker<T>::NormStatisticsWorker;

  HOST_DEVICE static void finish(const LocalBatchStatistics& k, int /*sample*/, int channel,
                                 const Totals<2>& totals) {
    const auto [mean, variance] = NormStatisticsWorker<T>::moments(k, 0, channel, totals);
    // Round to float as BatchMoments does, so that fusing the two kernels changes no bit.
    BatchStatisticsWorker(k.then, 0).store(channel,
                                           {float(mean), float(variance), float(k.extent.voxels)});
  }
};

template <class T>
void run(auto& on, const LocalBatchStatistics& k) {
  reduce_channels<LocalBatchStatisticsWorker<T>>(on, k, k.extent);
}

template <class T>
struct NormApplyAndAddWorker : NormApplyWorker<T> {
  struct Loaded {
    Pack<T> x, residual;
  };
  Column<T> residual;

  HOST_DEVICE NormApplyAndAddWorker(const NormApplyAndAdd& k, int sample, int channel)
      : NormApplyWorker<T>(k, sample, channel), residual(k.residual, channel) {}
  HOST_DEVICE Loaded load(int64_t row) const { return {this->x.load(row), residual.load(row)}; }
  HOST_DEVICE void store(int64_t row, const Loaded& in) const {
    const Float8 normal = this->norm.before_activation(in.x.widen() - this->norm.mean);
    this->y.store(row, leaky_relu(normal + in.residual.widen(), this->slope));
  }
};

template <class T>
void run(auto& on, const NormApplyAndAdd& k) {
  map_channels<NormApplyAndAddWorker<T>>(on, k, k.in.extent);
}

template <class T>
struct NormInputGradAndAddWorker : NormInputGradWorker<T> {
  struct Loaded {
    Pack<T> x, dy, other;
  };
  Column<T> other;

  HOST_DEVICE NormInputGradAndAddWorker(const NormInputGradAndAdd& k, int sample, int channel)
      : NormInputGradWorker<T>(k, sample, channel), other(k.other, channel) {}
  HOST_DEVICE Loaded load(int64_t row) const {
    return {this->x.load(row), this->dy.load(row), other.load(row)};
  }
  HOST_DEVICE void store(int64_t row, const Loaded& in) const {
    this->dx.store(row, this->input_grad({in.x, in.dy, {}}) + in.other.widen());
  }
};

template <class T>
void run(auto& on, const NormInputGradAndAdd& k) {
  map_channels<NormInputGradAndAddWorker<T>>(on, k, k.in.forward.extent);
}

template <class T>
struct GatedGradSumsWorker {
  static constexpr int kSums = 2;
  struct Loaded {
    Pack<T> x, dy, y;
    int64_t row;
  };
  Column<T> x, dy, y, gated;
  Float8 mean;
  float slope;

  HOST_DEVICE GatedGradSumsWorker(const GatedGradSums& k, int sample, int channel)
      : x(k.in.forward.x, channel),
        dy(k.in.dy, channel),
        y(k.y, channel),
        gated(k.gated, channel),
        mean(load8(k.in.forward.statistics + pair_index(k.in.forward.extent, sample, 0, channel))),
        slope(k.in.forward.slope) {}
  HOST_DEVICE Loaded load(int64_t row) const {
    return {x.load(row), dy.load(row), y.load(row), row};
  }
  HOST_DEVICE Terms<2> terms(const Loaded& in) const {
    const Float8 gradient = leaky_relu_grad(in.dy.widen(), in.y.widen(), slope);
    gated.store(in.row, gradient);
    return {{gradient, gradient * (in.x.widen() - mean)}};
  }
  HOST_DEVICE static void finish(const GatedGradSums& k, int sample, int channel,
                                 const Totals<2>& totals) {
    NormGradSumsWorker<T>::finish(k, sample, channel, totals);
  }
};

template <class T>
void run(auto& on, const GatedGradSums& k) {
  reduce_channels<GatedGradSumsWorker<T>>(on, k, k.in.forward.extent);
}

}  // namespace ingot::kernels
