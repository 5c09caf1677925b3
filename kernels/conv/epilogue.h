// What may follow a convolution's sums: a bias, a ReLU and dropout on the way forward, and their
// mask on the way back. A thin convolution applies it in registers; elsewhere it is one pass.
#pragma once

#include "kernels/core/random.h"
#include "kernels/core/skeletons.h"

namespace ingot::kernels {

// The steps apply in the order of these fields.
struct Epilogue {
  const float* bias = nullptr;
  bool relu = false;
  const SampleKey* key = nullptr;  // null without dropout
  int dropout_layer = 0;           // tells apart the masks of one sample
  uint32_t dropout_threshold = 0;  // of 65536
  const void* gate = nullptr;      // like the result, which is zeroed where this is not positive
  float scale = 1;

  bool empty() const { return !bias && !relu && !key && !gate && scale == 1; }

  // Sixteen bits for each channel of one pack.
  HOST_DEVICE Words4 dropout_bits(int64_t row, int channels, int channel) const {
    return key->stream(Use::dropout, dropout_layer)
        .words_at((row * channels + channel) / kChannelPack);
  }
  HOST_DEVICE bool drops(uint32_t word, int half) const {
    return (word >> 16 * half & 0xFFFFU) < dropout_threshold;
  }
};

// y may be x. All three tensors are dense.
struct ApplyEpilogue {
  static constexpr std::string_view name = "apply_epilogue";
  DType dtype;
  int64_t rows;
  int channels;
  void* y;
  void* x;
  Epilogue epilogue;
};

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
