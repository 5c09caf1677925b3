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

}  // namespace ingot::kernels
