#pragma once

#include "kernels/elementwise/residual.h"

namespace ingot::kernels {

template <class T>
struct ResidualAddWorker {
  struct Loaded {
    Pack<T> branch, skip;
  };

  Column<T> y, branch, skip;
  Float8 bias;
  float factor;

  HOST_DEVICE ResidualAddWorker(const ResidualAdd& k, int sample, int channel)
      : y(k.y, channel),
        branch(k.branch, channel),
        skip(k.skip, channel),
        bias(load8(k.bias + channel)),
        factor(k.path.factor(sample)) {}
  HOST_DEVICE Loaded load(int64_t row) const { return {branch.load(row), skip.load(row)}; }
  HOST_DEVICE void store(int64_t row, const Loaded& in) const {
    y.store(row, in.skip.widen() + (in.branch.widen() + bias) * factor);
  }
};

template <class T>
void run(auto& on, const ResidualAdd& k) {
  map_channels<ResidualAddWorker<T>>(on, k, k.extent);
}

template <class T>
struct GeluWorker {
  Column<T> y, x;
  Float8 bias;

  HOST_DEVICE GeluWorker(const Gelu& k, int /*sample*/, int channel)
      : y(k.y, channel), x(k.x, channel), bias(load8(k.bias + channel)) {}
  HOST_DEVICE Pack<T> load(int64_t row) const { return x.load(row); }
  HOST_DEVICE void store(int64_t row, const Pack<T>& in) const {
    y.store(row, gelu(in.widen() + bias));
  }
};

template <class T>
void run(auto& on, const Gelu& k) {
  map_channels<GeluWorker<T>>(on, k, k.extent);
}

template <class T>
struct ResidualGradWorker {
  static constexpr int kSums = 1;
  struct Loaded {
    Pack<T> dy, x;
    int64_t row;
  };

  const ResidualGrad& k;
  Column<T> dx, dy, x;
  Float8 bias{};

  HOST_DEVICE ResidualGradWorker(const ResidualGrad& kernel, int /*sample*/, int channel)
      : k(kernel), dx(k.dx, channel), dy(k.dy, channel), x(k.x, channel) {
    if (x) bias = load8(k.bias + channel);
  }
  HOST_DEVICE Loaded load(int64_t row) const {
    return {dy.load(row), x ? x.load(row) : Pack<T>{}, row};
  }
  HOST_DEVICE Terms<1> terms(const Loaded& in) const {
    const Float8 gradient = x ? gelu_grad(in.dy.widen(), in.x.widen() + bias)
                              : in.dy.widen() * k.path.factor(int(in.row / k.extent.voxels));
    dx.store(in.row, gradient);
    return {{gradient}};
  }
  HOST_DEVICE static void finish(const ResidualGrad& k, int /*sample*/, int channel,
                                 const Totals<1>& totals) {
    if (k.bias_grad) k.bias_grad[channel] = float(totals[0]);
  }
};

template <class T>
void run(auto& on, const ResidualGrad& k) {
  reduce_channels<ResidualGradWorker<T>>(on, k, Extent{1, k.extent.rows(), k.extent.channels});
}

template <class T>
struct DropoutWorker : WorkerBase<Dropout> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE Pack<T> load(int64_t row) const { return Column<T>(k.x, channel).load(row); }
  HOST_DEVICE void store(int64_t row, const Pack<T>& in) const {
    const int64_t item = (row - sample * k.extent.voxels) * k.extent.channels + channel;
    Column<T>(k.y, channel).store(row, in.widen() * k.values.factors(sample, item / kChannelPack));
  }
};

template <class T>
void run(auto& on, const Dropout& k) {
  map_channels<DropoutWorker<T>>(on, k, k.extent);
}

}  // namespace ingot::kernels
