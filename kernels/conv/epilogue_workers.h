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
    store8(static_cast<T*>(k.y) + row * k.channels + first,
           k.epilogue.activate(in.x.widen() + bias, in.gate.widen(), row, k.channels, first));
  }
};

template <class T>
void run(auto& on, const ApplyEpilogue& k) {
  map_channels<ApplyEpilogueWorker<T>>(on, k, Extent{1, k.rows, k.channels});
}

}  // namespace ingot::kernels
