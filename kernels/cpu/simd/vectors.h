// The compiler's portable vectors, from which it generates AVX2, AVX-512 or NEON.
#pragma once

#include "kernels/core/pack.h"

// Code gets the instruction set of the function that it is inlined into: see instantiate.h.
#define INGOT_INLINE [[gnu::always_inline]] inline

namespace ingot::cpu::simd {

// GCC drops attributes from an alias template, but not from a typedef.
template <int Lanes>
struct VectorTypes {
  typedef float Aligned __attribute__((vector_size(sizeof(float) * Lanes)));
  typedef float Unaligned
      __attribute__((vector_size(sizeof(float) * Lanes), aligned(sizeof(float))));
};

template <int Lanes>
using Vector = VectorTypes<Lanes>::Aligned;

// These take any address. They pass vectors by value, because `auto&` or a template parameter would
// silently drop a reference's lower alignment.
template <int Lanes = kernels::kChannelPack>
INGOT_INLINE Vector<Lanes> load(const float* from) {
  return *reinterpret_cast<const VectorTypes<Lanes>::Unaligned*>(from);
}

template <int Lanes = kernels::kChannelPack>
INGOT_INLINE void store(float* to, Vector<Lanes> values) {
  *reinterpret_cast<VectorTypes<Lanes>::Unaligned*>(to) = values;
}

}  // namespace ingot::cpu::simd
