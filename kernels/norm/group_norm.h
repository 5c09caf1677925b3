// Group norm, optionally fused with a SiLU. Each direction is a per-channel reduction, a tiny
// kernel that combines the channels of each group, and a map.
//
// It can normalise x plus a *shift* for each sample and channel, such as a timestep embedding. A
// shift changes only the channel's mean, so neither the addition nor its gradient costs a pass.
#pragma once

#include "kernels/elementwise/activations.h"
#include "kernels/norm/norm_workers.h"

namespace ingot::kernels {

struct Groups {
  // The rows of a sample's statistics. `kCentre` is the group's mean minus the channel's shift, and
  // `kCentredMean` is the channel's mean of x - centre.
  enum Row : uint8_t { kCentre, kInverseStddev, kCentredMean, kRows };

  Extent extent;
  int real_channels;
  int size;  // channels per group

  HOST_DEVICE int64_t index(int sample, Row row, int channel) const {
    return (int64_t{sample} * kRows + row) * extent.channels + channel;
  }
  HOST_DEVICE int first_of(int channel) const { return channel / size * size; }
};

struct GroupStatistics {
  static constexpr std::string_view name = "group_statistics";
  DType dtype;
  Groups groups;
  float epsilon;
  float* statistics;
  Rows x;
  Rows shift;  // may be empty
};

template <class T>
struct ChannelMomentsWorker : NormStatisticsWorker<T> {
  using NormStatisticsWorker<T>::NormStatisticsWorker;

  HOST_DEVICE static void finish(const NormStatistics& k, int sample, int channel,
                                 const Totals<2>& totals) {
    const auto [mean, variance] = NormStatisticsWorker<T>::moments(k, sample, channel, totals);
    k.statistics[pair_index(k.extent, sample, 0, channel)] = float(mean);
    k.statistics[pair_index(k.extent, sample, 1, channel)] = float(variance);
  }
};

struct GroupStatisticsPass : GroupStatistics {
  const float* moments;
};

template <class T>
struct GroupStatisticsWorker : WorkerBase<GroupStatisticsPass> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE float moment(int which, int channel) const {
    return k.moments[pair_index(k.groups.extent, sample, which, channel)];
  }
  HOST_DEVICE float shift(int channel) const {
    return k.shift.data ? float(*Column<T>(k.shift, channel).at(sample)) : 0;
  }
  HOST_DEVICE void operator()(int64_t item) const {
    const Groups& groups = k.groups;
    const auto channel = int(item);
    float centre = 0;
    float inverse_stddev = 0;
    if (channel < groups.real_channels) {
      const int first = groups.first_of(channel);
      double mean = 0;
      for (int c = first; c < first + groups.size; ++c) mean += double{moment(0, c)} + shift(c);
      mean /= groups.size;
      double variance = 0;
      for (int c = first; c < first + groups.size; ++c) {
        const double apart = double{moment(0, c)} + shift(c) - mean;
        variance += moment(1, c) + apart * apart;
      }
      centre = float(mean - shift(channel));
      inverse_stddev = float(1 / sqrt(variance / groups.size + k.epsilon));
    }
    k.statistics[groups.index(sample, Groups::kCentre, channel)] = centre;
    k.statistics[groups.index(sample, Groups::kInverseStddev, channel)] = inverse_stddev;
    k.statistics[groups.index(sample, Groups::kCentredMean, channel)] = moment(0, channel) - centre;
  }
};

template <class T>
void run(auto& on, const GroupStatistics& k) {
  const Extent& extent = k.groups.extent;
  float* moments = on.template scratch<float>(int64_t{2} * extent.samples * extent.channels);
  reduce_channels<ChannelMomentsWorker<T>>(
      on, NormStatistics{k.dtype, extent, k.groups.real_channels, 0, moments, k.x}, extent);
  map_planes<GroupStatisticsWorker<T>>(on, GroupStatisticsPass{k, moments}, extent.samples,
                                       extent.channels);
}

// The inputs that the forward and backward kernels share.
struct GroupNormInputs {
  Groups groups;
  bool silu;
  Rows x;
  const float* statistics;
  const float* weight;
  const float* bias;
};

template <class T>
struct GroupNormReader {
  Column<T> x;
  Float8 centre, scale, bias;
  bool activated;

  HOST_DEVICE GroupNormReader(const GroupNormInputs& in, int sample, int channel)
      : x(in.x, channel),
        centre(load8(in.statistics + in.groups.index(sample, Groups::kCentre, channel))),
        scale(load8(in.statistics + in.groups.index(sample, Groups::kInverseStddev, channel)) *
              load8(in.weight + channel)),
        bias(load8(in.bias + channel)),
        activated(in.silu) {}
  HOST_DEVICE Float8 before_activation(const Float8& dy, const Float8& centred) const {
    return activated ? silu_grad(dy, centred * scale + bias) : dy;
  }
};

struct GroupNorm {
  static constexpr std::string_view name = "group_norm";
  DType dtype;
  GroupNormInputs in;
  Rows y;
};

template <class T>
struct GroupNormWorker : GroupNormReader<T> {
  Column<T> y;

  HOST_DEVICE GroupNormWorker(const GroupNorm& k, int sample, int channel)
      : GroupNormReader<T>(k.in, sample, channel), y(k.y, channel) {}
  HOST_DEVICE Pack<T> load(int64_t row) const { return this->x.load(row); }
  HOST_DEVICE void store(int64_t row, const Pack<T>& in) const {
    const Float8 normal = (in.widen() - this->centre) * this->scale + this->bias;
    y.store(row, this->activated ? silu(normal) : normal);
  }
};

template <class T>
void run(auto& on, const GroupNorm& k) {
  map_channels<GroupNormWorker<T>>(on, k, k.in.groups.extent);
}

// sums[sample] = that sample's gradients of {bias, weight}.
struct GroupNormGradSums {
  static constexpr std::string_view name = "group_norm_grad_sums";
  DType dtype;
  GroupNormInputs in;
  Rows dy;
  float* sums;
};

template <class T>
struct GroupNormGradSumsWorker : GroupNormReader<T> {
  static constexpr int kSums = 2;
  struct Loaded {
    Pack<T> x, dy;
  };
  Column<T> dy;

  HOST_DEVICE GroupNormGradSumsWorker(const GroupNormGradSums& k, int sample, int channel)
      : GroupNormReader<T>(k.in, sample, channel), dy(k.dy, channel) {}
  HOST_DEVICE Loaded load(int64_t row) const { return {this->x.load(row), dy.load(row)}; }
  HOST_DEVICE Terms<2> terms(const Loaded& in) const {
    const Float8 centred = in.x.widen() - this->centre;
    const Float8 gradient = this->before_activation(in.dy.widen(), centred);
    return {{gradient, gradient * centred}};
  }
  HOST_DEVICE static void finish(const GroupNormGradSums& k, int sample, int channel,
                                 const Totals<2>& totals) {
    const Groups& groups = k.in.groups;
    k.sums[pair_index(groups.extent, sample, 0, channel)] = float(totals[0]);
    k.sums[pair_index(groups.extent, sample, 1, channel)] =
        float(totals[1] * k.in.statistics[groups.index(sample, Groups::kInverseStddev, channel)]);
  }
};

template <class T>
void run(auto& on, const GroupNormGradSums& k) {
  reduce_channels<GroupNormGradSumsWorker<T>>(on, k, k.in.groups.extent);
}

// Computes the part of x's gradient that flows through the mean and the variance. It writes
// paths[sample] = {a, b}, and GroupNormInputGrad subtracts a + b * (x - centre).
struct GroupNormPaths {
  static constexpr std::string_view name = "group_norm_paths";
  DType dtype;
  Groups groups;
  float* paths;
  Rows shift_grad;  // may be empty
  const float* sums;
  const float* statistics;
  const float* weight;
};

template <class T>
struct GroupNormPathsWorker : WorkerBase<GroupNormPaths> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE double weighted_sum(int which, int channel) const {
    return double{k.weight[channel]} * k.sums[pair_index(k.groups.extent, sample, which, channel)];
  }
  HOST_DEVICE void operator()(int64_t item) const {
    const Groups& groups = k.groups;
    const auto channel = int(item);
    const int first = groups.first_of(channel);
    double through_mean = 0;
    double through_variance = 0;
    for (int c = first; c < first + groups.size && channel < groups.real_channels; ++c) {
      through_mean += weighted_sum(0, c);
      through_variance += weighted_sum(1, c);
    }
    const double inverse = k.statistics[groups.index(sample, Groups::kInverseStddev, channel)];
    const auto voxels = double(groups.extent.voxels);
    const double a = through_mean * inverse / (voxels * groups.size);
    const double b = through_variance * inverse * inverse / (voxels * groups.size);
    k.paths[pair_index(groups.extent, sample, 0, channel)] = float(a);
    k.paths[pair_index(groups.extent, sample, 1, channel)] = float(b);
    if (!k.shift_grad.data) return;
    const double centred_mean = k.statistics[groups.index(sample, Groups::kCentredMean, channel)];
    *Column<T>(k.shift_grad, channel).at(sample) =
        T(float(inverse * weighted_sum(0, channel) - voxels * (a + b * centred_mean)));
  }
};

template <class T>
void run(auto& on, const GroupNormPaths& k) {
  map_planes<GroupNormPathsWorker<T>>(on, k, k.groups.extent.samples, k.groups.extent.channels);
}

struct GroupNormInputGrad {
  static constexpr std::string_view name = "group_norm_input_grad";
  DType dtype;
  GroupNormInputs in;
  const float* paths;
  Rows dx, dy;
  Rows other;  // a gradient to add; may be empty
};

template <class T>
struct GroupNormInputGradWorker : GroupNormReader<T> {
  struct Loaded {
    Pack<T> x, dy, other;
  };
  Column<T> dx, dy, other;
  Float8 through_mean, through_variance;

  HOST_DEVICE GroupNormInputGradWorker(const GroupNormInputGrad& k, int sample, int channel)
      : GroupNormReader<T>(k.in, sample, channel),
        dx(k.dx, channel),
        dy(k.dy, channel),
        other(k.other, channel),
        through_mean(load8(k.paths + pair_index(k.in.groups.extent, sample, 0, channel))),
        through_variance(load8(k.paths + pair_index(k.in.groups.extent, sample, 1, channel))) {}
  HOST_DEVICE Loaded load(int64_t row) const {
    return {this->x.load(row), dy.load(row), other ? other.load(row) : Pack<T>{}};
  }
  HOST_DEVICE void store(int64_t row, const Loaded& in) const {
    const Float8 centred = in.x.widen() - this->centre;
    dx.store(row, this->before_activation(in.dy.widen(), centred) * this->scale - through_mean -
                      centred * through_variance + in.other.widen());
  }
};

template <class T>
void run(auto& on, const GroupNormInputGrad& k) {
  map_channels<GroupNormInputGradWorker<T>>(on, k, k.in.groups.extent);
}

}  // namespace ingot::kernels
