// Wrappers for inline PTX. The emulated GPU (tests/emulated_gpu/simt.h) has its own definitions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/core/dtype.h"

namespace ingot::cuda {

constexpr int kWarpLanes = 32;

#ifdef __CUDACC__

// C += A B, with A 16 x 16 and B 16 x 8 in bf16. Lane 4g + t holds pairs along the summed axis,
// at 2t (a0, a1, b0) and at 2t + 8 (a2, a3, b1): of A's rows g (a0, a2) and g + 8, and of B's
// column g. Of C it holds columns 2t and 2t + 1, in row g and then in row g + 8.
__device__ __forceinline__ void mma(float (&c)[4], uint32_t a0, uint32_t a1, uint32_t a2,
                                    uint32_t a3, uint32_t b0, uint32_t b1) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
#else
  __trap();  // older GPUs lack bf16, so they never launch these kernels
#endif
}

// The m16n8k8 form of `mma`, which takes half the time of m16n8k16.
__device__ __forceinline__ void mma(float (&c)[4], uint32_t a0, uint32_t a1, uint32_t b0) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 "
      "{%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a0), "r"(a1), "r"(b0));
#else
  __trap();
#endif
}

// Returns `value` from lane (this lane ^ bits). All lanes must call it.
__device__ __forceinline__ float shuffle_xor(float value, int bits) {
  return __shfl_xor_sync(0xFFFFFFFFU, value, bits);
}

// Transposes an 8 x 8 bf16 matrix across the warp. Lane 4g + t holds columns 2t and 2t + 1 of row
// g. All lanes must call it.
__device__ __forceinline__ uint32_t transposed(uint32_t pair) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

// The elementwise maximum of two bf16 pairs. NaN propagates.
__device__ __forceinline__ uint32_t pairwise_max(uint32_t a, uint32_t b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
#endif
  return a;
}

// Returns 0xFFFF in each half whose bf16 value is positive, and 0 in the other halves.
__device__ __forceinline__ uint32_t positive_mask(uint32_t pair) {
#if __CUDA_ARCH__ >= 900
  asm("set.gt.u32.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(0));
  return pair;
#else
  return (unpair(pair, 0) > 0 ? 0xFFFFU : 0) | (unpair(pair, 1) > 0 ? 0xFFFF0000U : 0);
#endif
}

// Returns base + row * pitch in one instruction. In plain C++, the compiler repeats a 64-bit
// multiplication under each load's predicate.
template <class T>
__device__ __forceinline__ T* element(T* base, int row, int pitch) {
  uint64_t address;
  asm("mad.wide.s32 %0, %1, %2, %3;"
      : "=l"(address)
      : "r"(row), "r"(pitch * int(sizeof(T))), "l"(base));
  return reinterpret_cast<T*>(address);
}

// The register type that loads or stores a T of 4, 8 or 16 bytes in one instruction.
template <class T>
using Words =
    std::conditional_t<sizeof(T) == 4, uint32_t, std::conditional_t<sizeof(T) == 8, uint2, uint4>>;

// Loads through the read-only cache, so no thread of this kernel may write the address.
template <class T>
__device__ __forceinline__ T load_read_only(const void* address) {
  return same_bits<T>(__ldg(static_cast<const Words<T>*>(address)));
}

// The compiler cannot tell that an address from `element` is global, and would use a generic store.
template <class T>
__device__ __forceinline__ void store_global(void* address, const T& value) {
  const auto words = same_bits<Words<T>>(value);
  if constexpr (sizeof(T) == 4) {
    asm volatile("st.global.u32 [%0], %1;" ::"l"(address), "r"(words));
  } else if constexpr (sizeof(T) == 8) {
    asm volatile("st.global.v2.u32 [%0], {%1, %2};" ::"l"(address), "r"(words.x), "r"(words.y));
  } else {
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(words.x),
                 "r"(words.y), "r"(words.z), "r"(words.w));
  }
}

__device__ __forceinline__ void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

// Returns the block's dynamic shared memory, whose size is Grid::shared_bytes.
__device__ __forceinline__ std::byte* shared_memory() {
  extern __shared__ __align__(16) std::byte memory[];
  return memory;
}

#endif

}  // namespace ingot::cuda
