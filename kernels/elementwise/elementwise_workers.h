#pragma once

#include "kernels/elementwise/elementwise.h"

namespace ingot::kernels {

template <class T, Elementwise::Formula F>
struct ElementwiseWorker {
  using Formula = Elementwise::Formula;
  static constexpr bool kBinary = F == Formula::add || F == Formula::add_with_bias ||
                                  F == Formula::leaky_relu_grad || F == Formula::sigmoid_grad ||
                                  F == Formula::silu_grad;
  static constexpr bool kBiased =
      F == Formula::add_bias || F == Formula::add_with_bias || F == Formula::sigmoid;
  struct Loaded {
    Pack<T> a, b;
  };

  Column<T> y, a, b;
  Float8 bias{};
  float factor;
  int real_in_pack;

  HOST_DEVICE ElementwiseWorker(const Elementwise& k, int /*sample*/, int channel)
      : y(k.y, channel),
        a(k.a, channel),
        b(k.b, channel),
        factor(k.factor),
        real_in_pack(k.real_channels - channel) {
    if constexpr (kBiased) bias = load8(k.per_channel + channel);
  }
  HOST_DEVICE Loaded load(int64_t row) const {
    return {a.load(row), kBinary ? b.load(row) : Pack<T>{}};
  }
  HOST_DEVICE void store(int64_t row, const Loaded& in) const {
    const Float8 first = in.a.widen();
    if constexpr (F == Formula::add) y.store(row, first + in.b.widen());
    if constexpr (F == Formula::scale) y.store(row, first * factor);
    if constexpr (F == Formula::add_bias) y.store(row, first + bias);
    if constexpr (F == Formula::add_with_bias) y.store(row, first + bias + in.b.widen());
    if constexpr (F == Formula::leaky_relu) y.store(row, leaky_relu(first, factor));
    if constexpr (F == Formula::leaky_relu_grad) {
      y.store(row, leaky_relu_grad(first, in.b.widen(), factor));
    }
    if constexpr (F == Formula::sigmoid) y.store(row, sigmoid(first + bias, real_in_pack));
    if constexpr (F == Formula::silu) y.store(row, silu(first));
    if constexpr (F == Formula::silu_grad) y.store(row, silu_grad(first, in.b.widen()));
    if constexpr (F == Formula::sigmoid_grad) {
      const Float8 result = in.b.widen();
      y.store(row, first * (result - result * result));
    }
  }
};

template <class T>
void run(auto& on, const Elementwise& k) {
  using F = Elementwise::Formula;
  switch (k.formula) {
    case F::add:
      return map_channels<ElementwiseWorker<T, F::add>>(on, k, k.extent);
    case F::scale:
      return map_channels<ElementwiseWorker<T, F::scale>>(on, k, k.extent);
    case F::add_bias:
      return map_channels<ElementwiseWorker<T, F::add_bias>>(on, k, k.extent);
    case F::add_with_bias:
      return map_channels<ElementwiseWorker<T, F::add_with_bias>>(on, k, k.extent);
    case F::sigmoid:
      return map_channels<ElementwiseWorker<T, F::sigmoid>>(on, k, k.extent);
    case F::sigmoid_grad:
      return map_channels<ElementwiseWorker<T, F::sigmoid_grad>>(on, k, k.extent);
    case F::silu:
      return map_channels<ElementwiseWorker<T, F::silu>>(on, k, k.extent);
    case F::silu_grad:
      return map_channels<ElementwiseWorker<T, F::silu_grad>>(on, k, k.extent);
    case F::leaky_relu:
      return map_channels<ElementwiseWorker<T, F::leaky_relu>>(on, k, k.extent);
    case F::leaky_relu_grad:
      return map_channels<ElementwiseWorker<T, F::leaky_relu_grad>>(on, k, k.extent);
  }
}

struct WeightedSumWorker : WorkerBase<WeightedSum> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t /*only*/) const {
    float sum = 0;
    for (int i = 0; i < k.count; ++i) sum += k.weights[i] * *k.terms[i];
    store8(k.y, Float8{sum});
  }
};

template <class T>
void run(auto& on, const WeightedSum& k) {
  map_planes<WeightedSumWorker>(on, k, 1, 1);
}

template <class T>
struct ChannelSumWorker {
  static constexpr int kSums = 1;
  Column<T> x;

  HOST_DEVICE ChannelSumWorker(const ChannelSum& k, int /*sample*/, int channel)
      : x(k.x, channel) {}
  HOST_DEVICE Pack<T> load(int64_t row) const { return x.load(row); }
  HOST_DEVICE Terms<1> terms(const Pack<T>& in) const { return {{in.widen()}}; }
  HOST_DEVICE static void finish(const ChannelSum& k, int /*sample*/, int channel,
                                 const Totals<1>& totals) {
    k.sums[channel] = float(totals[0]);
  }
};

template <class T>
void run(auto& on, const ChannelSum& k) {
  reduce_channels<ChannelSumWorker<T>>(on, k, Extent{1, k.rows, k.channels});
}

template <class T>
struct CastToFloatWorker : WorkerBase<CastToFloat> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t pack) const {
    store8(k.y + pack * kChannelPack, load8(static_cast<const T*>(k.x) + pack * kChannelPack));
  }
};

template <class T>
void run(auto& on, const CastToFloat& k) {
  map_planes<CastToFloatWorker<T>>(on, k, 1, k.packs);
}

template <class T>
struct CastFromFloatWorker : WorkerBase<CastFromFloat> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t pack) const {
    store8(static_cast<T*>(k.y) + pack * kChannelPack, load8(k.x + pack * kChannelPack));
  }
};

template <class T>
void run(auto& on, const CastFromFloat& k) {
  map_planes<CastFromFloatWorker<T>>(on, k, 1, k.packs);
}

}  // namespace ingot::kernels
