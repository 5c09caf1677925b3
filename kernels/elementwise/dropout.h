// Dropout masks for whole samples, channels or single values. A mask is never stored: each kernel
// that needs it draws it again.
#pragma once

#include "kernels/core/pack.h"
#include "kernels/core/random.h"

namespace ingot::kernels {

struct DropoutMask {
  float probability = 0;
  int layer = 0;                   // distinguishes the masks of one sample
  const SampleKey* key = nullptr;  // of the batch's first sample; null if nothing is dropped

  // Returns the factors of eight of a sample's items: 0 if dropped, otherwise 1 / (1 -
  // probability).
  HOST_DEVICE Float8 factors(int sample, int64_t pack) const {
    if (!key) return Float8{} + 1;
    const Words4 bits = SampleKey{key->seed, key->step, key->sample + sample}
                            .stream(Use::dropout, layer)
                            .words_at(pack);
    Float8 result;
    UNROLL
    for (int i = 0; i < kChannelPack; ++i) {
      const auto draw = float(bits[i / 2] >> 16 * (i % 2) & 0xFFFFU);
      result[i] = draw < probability * 65536 ? 0 : 1 / (1 - probability);
    }
    return result;
  }
  HOST_DEVICE float factor(int sample, int item = 0) const {
    return factors(sample, item / kChannelPack)[item % kChannelPack];
  }
};

}  // namespace ingot::kernels
