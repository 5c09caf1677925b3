#pragma once

#include "kernels/norm/norm.h"

namespace ingot::kernels {

// Returns the index of [sample, which, channel] in a tensor of shape [samples, 2, channels].
HOST_DEVICE int64_t pair_index(const Extent& extent, int sample, int which, int channel) {
  return (int64_t{sample} * 2 + which) * extent.channels + channel;
}

// The sums are taken relative to one voxel's value, the pivot, so that a large mean does not cancel
// the variance. The pivot is not the first voxel, which a convolution's zero padding makes an
// outlier.
template <class T>
struct NormStatisticsWorker {
  static constexpr int kSums = 2;
  Column<T> x;
  Float8 pivot;

  HOST_DEVICE static int64_t pivot_row(const Extent& extent, int sample) {
    return sample * extent.voxels + (extent.voxels * 40503 >> 16);  // at the golden section
  }
  HOST_DEVICE NormStatisticsWorker(const NormStatistics& k, int sample, int channel)
      : x(k.x, channel), pivot(x.load(pivot_row(k.extent, sample)).widen()) {}
  HOST_DEVICE Pack<T> load(int64_t row) const { return x.load(row); }
  HOST_DEVICE Terms<2> terms(const Pack<T>& in) const {
    const Float8 centred = in.widen() - pivot;
    return {{centred, centred * centred}};
  }
  // Returns the mean and the biased variance.
  HOST_DEVICE static std::array<double, 2> moments(const NormStatistics& k, int sample, int channel,
                                                   const Totals<2>& totals) {
    const auto count = double(k.extent.voxels);
    const double shift = totals[0] / count;
    const auto centre = float(*Column<T>(k.x, channel).at(pivot_row(k.extent, sample)));
    return {centre + shift, std::max(totals[1] / count - shift * shift, 0.0)};
  }
  HOST_DEVICE static void finish(const NormStatistics& k, int sample, int channel,
                                 const Totals<2>& totals) {
    const auto [mean, variance] = moments(k, sample, channel, totals);
    const double kept = k.channels.factor(sample, channel);
    k.statistics[pair_index(k.extent, sample, 0, channel)] = float(mean);
    k.statistics[pair_index(k.extent, sample, 1, channel)] =
        channel < k.real_channels ? float(kept / sqrt(kept * kept * variance + k.epsilon)) : 0;
  }
};

template <class T>
void run(auto& on, const NormStatistics& k) {
  reduce_channels<NormStatisticsWorker<T>>(on, k, k.extent);
}

struct NormCoefficients {
  Float8 mean, scale, bias;

  HOST_DEVICE NormCoefficients(const NormInputs& in, int sample, int channel)
      : mean(load8(in.statistics + pair_index(in.extent, sample, 0, channel))),
        scale(load8(in.statistics + pair_index(in.extent, sample, 1, channel)) *
              load8(in.weight + channel)),
        bias(load8(in.bias + channel)) {}
  HOST_DEVICE Float8 before_activation(const Float8& centred) const {
    return centred * scale + bias;
  }
};

template <class T>
struct NormApplyWorker {
  Column<T> x, y;
  NormCoefficients norm;
  float slope;

  HOST_DEVICE NormApplyWorker(const NormApply& k, int sample, int channel)
      : x(k.in.x, channel), y(k.y, channel), norm(k.in, sample, channel), slope(k.in.slope) {}
  HOST_DEVICE Pack<T> load(int64_t row) const { return x.load(row); }
  HOST_DEVICE void store(int64_t row, const Pack<T>& in) const {
    y.store(row, leaky_relu(norm.before_activation(in.widen() - norm.mean), slope));
  }
};

template <class T>
void run(auto& on, const NormApply& k) {
  map_channels<NormApplyWorker<T>>(on, k, k.in.extent);
}

template <class T>
struct NormApplyGeluWorker : NormApplyWorker<T> {
  struct Loaded {
    Pack<T> x, residual;
  };
  Column<T> residual;

  HOST_DEVICE NormApplyGeluWorker(const NormApplyGelu& k, int sample, int channel)
      : NormApplyWorker<T>(k, sample, channel), residual(k.residual, channel) {}
  HOST_DEVICE Loaded load(int64_t row) const {
    return {this->x.load(row), residual ? residual.load(row) : Pack<T>{}};
  }
  HOST_DEVICE void store(int64_t row, const Loaded& in) const {
    this->y.store(row, gelu(this->norm.before_activation(in.x.widen() - this->norm.mean)) +
                           in.residual.widen());
  }
};

template <class T>
void run(auto& on, const NormApplyGelu& k) {
  map_channels<NormApplyGeluWorker<T>>(on, k, k.in.extent);
}

// Reads the centred input, and backpropagates dy through the activation.
template <class T, bool IsGelu>
struct NormGradReader {
  struct Loaded {
    Pack<T> x, dy, more_dy;
  };
  struct Decoded {
    Float8 centred, gradient;
  };

  Column<T> x, dy, more_dy;
  NormCoefficients norm;
  float slope;

  HOST_DEVICE NormGradReader(const NormGradInputs& in, int sample, int channel)
      : x(in.forward.x, channel),
        dy(in.dy, channel),
        more_dy(in.more_dy, channel),
        norm(in.forward, sample, channel),
        slope(in.forward.slope) {}
  HOST_DEVICE Loaded load(int64_t row) const {
    return {x.load(row), dy.load(row), more_dy ? more_dy.load(row) : Pack<T>{}};
  }
  HOST_DEVICE Decoded decode(const Loaded& in) const {
    const Float8 centred = in.x.widen() - norm.mean;
    const Float8 total = in.dy.widen() + in.more_dy.widen();
    const Float8 normal = norm.before_activation(centred);
    return {centred, IsGelu ? gelu_grad(total, normal) : leaky_relu_grad(total, normal, slope)};
  }
};

template <class T, bool IsGelu = false>
struct NormGradSumsWorker : NormGradReader<T, IsGelu> {
  static constexpr int kSums = 2;

  HOST_DEVICE NormGradSumsWorker(const NormGradSums& k, int sample, int channel)
      : NormGradReader<T, IsGelu>(k.in, sample, channel) {}
  HOST_DEVICE Terms<2> terms(const typename NormGradReader<T, IsGelu>::Loaded& in) const {
    const auto [centred, gradient] = this->decode(in);
    return {{gradient, gradient * centred}};
  }
  HOST_DEVICE static void finish(const NormGradSums& k, int sample, int channel,
                                 const Totals<2>& totals) {
    const int64_t second = pair_index(k.in.forward.extent, sample, 1, channel);
    const auto of_bias = float(totals[0]);
    const auto of_weight = float(totals[1] * k.in.forward.statistics[second]);
    k.sums[pair_index(k.in.forward.extent, sample, 0, channel)] = of_bias;
    k.sums[second] = of_weight;
    if (k.bias_grad) k.bias_grad[channel] = of_bias;
    if (k.weight_grad) k.weight_grad[channel] = of_weight;
  }
};

template <class T>
void run(auto& on, const NormGradSums& k) {
  if (k.in.forward.gelu)
    return reduce_channels<NormGradSumsWorker<T, true>>(on, k, k.in.forward.extent);
  reduce_channels<NormGradSumsWorker<T>>(on, k, k.in.forward.extent);
}

template <class T, bool IsGelu = false>
struct NormInputGradWorker : NormGradReader<T, IsGelu> {
  Column<T> dx;
  Float8 through_mean, through_variance;

  HOST_DEVICE NormInputGradWorker(const NormInputGrad& k, int sample, int channel)
      : NormGradReader<T, IsGelu>(k.in, sample, channel), dx(k.dx, channel) {
    const Extent& extent = k.in.forward.extent;
    const int64_t second = pair_index(extent, sample, 1, channel);
    const float inverse_count =
        k.inverse_count ? k.inverse_count[channel] : 1 / float(extent.voxels);
    through_mean = load8(k.sums + pair_index(extent, sample, 0, channel)) * inverse_count;
    through_variance =
        load8(k.sums + second) * load8(k.in.forward.statistics + second) * inverse_count;
  }
  HOST_DEVICE Float8 input_grad(const typename NormGradReader<T, IsGelu>::Loaded& in) const {
    const auto [centred, gradient] = this->decode(in);
    return (gradient - through_mean - centred * through_variance) * this->norm.scale;
  }
  HOST_DEVICE void store(int64_t row, const typename NormGradReader<T, IsGelu>::Loaded& in) const {
    dx.store(row, input_grad(in));
  }
};

template <class T>
void run(auto& on, const NormInputGrad& k) {
  if (k.in.forward.gelu)
    return map_channels<NormInputGradWorker<T, true>>(on, k, k.in.forward.extent);
  map_channels<NormInputGradWorker<T>>(on, k, k.in.forward.extent);
}

struct NormParameterGradWorker : WorkerBase<NormParameterGrad> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t channel) const {
    float total = 0;
    for (int sample = 0; sample < k.extent.samples; ++sample) {
      total += k.sums[pair_index(k.extent, sample, k.which, int(channel))];
    }
    k.gradient[channel] = total;
  }
};

template <class T>
void run(auto& on, const NormParameterGrad& k) {
  map_planes<NormParameterGradWorker>(on, k, 1, k.extent.channels);
}

}  // namespace ingot::kernels
