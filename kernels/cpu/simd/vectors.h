// The compiler's portable vectors, from which it generates AVX2, AVX-512 or NEON.
#pragma once

#include "kernels/core/pack.h"

namespace ingot::cpu::simd {

template <int Lanes>
struct VectorOf {
  // GCC drops the attributes from an alias template, but not from a typedef.
  typedef float Type __attribute__((vector_size(sizeof(float) * Lanes), aligned(sizeof(float))));
};

// Returns the vector that starts at `first`, which need not be aligned.
template <int Lanes>
VectorOf<Lanes>::Type& vector_at(float* first) {
  return *reinterpret_cast<VectorOf<Lanes>::Type*>(first);
}

template <int Lanes>
const VectorOf<Lanes>::Type& vector_at(const float* first) {
  return *reinterpret_cast<const VectorOf<Lanes>::Type*>(first);
}

// Returns the pack that starts at `first`, with any alignment.
inline VectorOf<8>::Type& pack_at(float* first) { return vector_at<8>(first); }
inline kernels::Float8 pack_at(const float* first) { return vector_at<8>(first); }

}  // namespace ingot::cpu::simd
