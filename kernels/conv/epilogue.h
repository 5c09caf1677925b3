// A convolution's epilogue: bias, ReLU and dropout in the forward pass, and their mask in the
// backward pass. Ingot's thin kernels apply it in registers, and otherwise it takes one extra pass.
#pragma once

#include "kernels/core/random.h"
#include "kernels/core/skeletons.h"

namespace ingot::kernels {

// The steps apply in the order of these fields.
struct Epilogue {
  const float* bias = nullptr;
  bool relu = false;
  const SampleKey* key = nullptr;  // null without dropout
  int dropout_layer = 0;           // distinguishes the masks of one sample
  uint32_t dropout_threshold = 0;  // the probability times 65536
  const void* gate = nullptr;      // the result is zeroed where this tensor is not positive
  float scale = 1;

  bool empty() const { return !bias && !relu && !key && !gate && scale == 1; }

  // Returns 16 random bits for each channel of one pack.
  HOST_DEVICE Words4 dropout_bits(int64_t row, int channels, int channel) const {
    return key->stream(Use::dropout, dropout_layer)
        .words_at((row * channels + channel) / kChannelPack);
  }
  HOST_DEVICE bool drops(uint32_t word, int half) const {
    return (word >> 16 * half & 0xFFFFU) < dropout_threshold;
  }

  // Applies every step after the bias to one pack. `gates` is the same pack of the gate.
  HOST_DEVICE Float8 activate(Float8 values, const Float8& gates, int64_t row, int channels,
                              int channel) const {
    if (relu) values = where_positive(Float8{} - values, Float8{}, values);  // NaN stays NaN
    if (key) {
      const Words4 bits = dropout_bits(row, channels, channel);
      Float8 kept;
      UNROLL
      for (int i = 0; i < kChannelPack; ++i) kept[i] = float(!drops(bits[i / 2], i % 2));
      values = where_positive(kept, values, Float8{});
    }
    if (gate) values = where_positive(gates, values, Float8{});
    return values * scale;
  }
};

// Runs an epilogue as its own pass. y may be x, and x, y and the gate are all dense.
struct ApplyEpilogue {
  static constexpr std::string_view name = "apply_epilogue";
  DType dtype;
  int64_t rows;
  int channels;
  void* y;
  void* x;
  Epilogue epilogue;
};

}  // namespace ingot::kernels
