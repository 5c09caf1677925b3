#pragma once

#include "kernels/conv/epilogue.h"

namespace ingot::kernels {

template <class T>
struct ApplyEpilogueWorker {
  struct Loaded {
    Pack<T> x, gate;
  };

  const ApplyEpilogue& k;
  int first;
  Float8 bias{};

  HOST_DEVICE ApplyEpilogueWorker(const ApplyEpilogue& kernel, int /*sample*/, int channel)
      : k(kernel), first(channel) {
    if (k.epilogue.bias) bias = load8(k.epilogue.bias + channel);
  }
  HOST_DEVICE Loaded load(int64_t row) const {
    const int64_t at = row * k.channels + first;
    const auto* gate = static_cast<const T*>(k.epilogue.gate);
    return {load_pack(static_cast<const T*>(k.x) + at), gate ? load_pack(gate + at) : Pack<T>{}};
  }
  HOST_DEVICE void store(int64_t row, const Loaded& in) const {
    const Epilogue& e = k.epilogue;
    Float8 values = in.x.widen() + bias;
    if (e.relu) values = where_positive(Float8{} - values, Float8{}, values);  // NaN stays NaN
    if (e.key) {
      const Words4 bits = e.dropout_bits(row, k.channels, first);
      Float8 kept;
      UNROLL
      for (int i = 0; i < kChannelPack; ++i) kept[i] = float(!e.drops(bits[i / 2], i % 2));
      values = where_positive(kept, values, Float8{});
    }
    if (e.gate) values = where_positive(in.gate.widen(), values, Float8{});
    store8(static_cast<T*>(k.y) + row * k.channels + first, values * e.scale);
  }
};

template <class T>
void run(auto& on, const ApplyEpilogue& k) {
  map_channels<ApplyEpilogueWorker<T>>(on, k, Extent{1, k.rows, k.channels});
}

}  // namespace ingot::kernels
