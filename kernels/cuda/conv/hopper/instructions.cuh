// Wrappers for sm_90a's PTX. The emulated GPU (tests/emulated_gpu/hopper.h) has its own versions.
#pragma once

#include "kernels/core/pack.h"
#include "kernels/cuda/instructions.cuh"

namespace ingot::cuda::hopper {

// A chunk is 16 bytes: the unit of every copy, and of every offset and stride in shared memory.
using Chunk = kernels::Pack<Bf16>;

constexpr int kGroupThreads = 4 * kWarpLanes;  // a warpgroup, which runs each wgmma together

// Builds a wgmma matrix descriptor. A matrix consists of 8 x 8 core matrices, each eight contiguous
// chunks. Without swizzling they may start at any chunk, so a convolution tap is only an offset.
// Adding two descriptors adds their fields.
HOST_DEVICE constexpr uint64_t descriptor(int start, int step_along_k, int step_along_mn) {
  return uint64_t(start) | uint64_t(step_along_k) << 16 | uint64_t(step_along_mn) << 32;
}

// Whether a chunk's eight values run along the summed axis K, or along M or N.
enum class Along : uint8_t { k, mn };

#ifdef __CUDACC__

__device__ __forceinline__ int shared_offset(const Chunk* chunk) {
  return int(__cvta_generic_to_shared(chunk) / sizeof(Chunk));
}

// The shuffle tells the compiler that the index is warp-uniform, as wgmma descriptors must be.
__device__ __forceinline__ int warpgroup() {
  return __shfl_sync(0xFFFFFFFFU, int(threadIdx.x) / kGroupThreads, 0);
}

__device__ __forceinline__ void sync_warpgroup(int group) {
  asm volatile("bar.sync %0, %1;" ::"r"(group + 1), "n"(kGroupThreads) : "memory");
}

// Starts an asynchronous copy into shared memory. It writes zeros unless `inside` is true.
__device__ __forceinline__ void copy_or_zero(Chunk* to, const Chunk* from, bool inside) {
  asm volatile(
      "cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(unsigned(__cvta_generic_to_shared(to))),
      "l"(__cvta_generic_to_global(from)), "r"(inside ? 16 : 0)
      : "memory");
}

__device__ __forceinline__ void commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits until at most `Pending` of this thread's copy groups are unfinished. The proxy fence and a
// later barrier make the thread's shared-memory writes visible to wgmma.
template <int Pending>
__device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0; fence.proxy.async.shared::cta;" ::"n"(Pending) : "memory");
}

// A compiler fence: uses of the accumulator cannot move across the asynchronous wgmma instructions.
__device__ __forceinline__ void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }

__device__ __forceinline__ void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int Pending>
__device__ __forceinline__ void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

#define INGOT_EIGHT(i)                                                                        \
  "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), \
      "+f"(d[i + 6]), "+f"(d[i + 7])

// Starts D += A B, with A 64 x 16 and B 16 x N in bf16. Each warp holds 16 rows of D. Every four
// values of `d` cover 8 columns, in the accumulator layout of `mma`.
template <Along Chunks>
__device__ __forceinline__ void wgmma(float (&d)[24], uint64_t a, uint64_t b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n48k16.f32.bf16.bf16 "
      "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23}, "
      "%24, %25, 1, 1, 1, %26, %26;"
      : INGOT_EIGHT(0), INGOT_EIGHT(8), INGOT_EIGHT(16)
      : "l"(a), "l"(b), "n"(int(Chunks == Along::mn)));
}

template <Along Chunks>
__device__ __forceinline__ void wgmma(float (&d)[48], uint64_t a, uint64_t b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n96k16.f32.bf16.bf16 "
      "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,"
      "%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,"
      "%46,%47}, %48, %49, 1, 1, 1, %50, %50;"
      : INGOT_EIGHT(0), INGOT_EIGHT(8), INGOT_EIGHT(16), INGOT_EIGHT(24), INGOT_EIGHT(32),
        INGOT_EIGHT(40)
      : "l"(a), "l"(b), "n"(int(Chunks == Along::mn)));
}

#undef INGOT_EIGHT

#endif

}  // namespace ingot::cuda::hopper
