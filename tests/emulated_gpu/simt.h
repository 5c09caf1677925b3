// Lets a host compiler build CUDA kernels. Include it before them.
#pragma once

#include "kernels/cuda/instructions.cuh"
#include "kernels/cuda/launch.cuh"
#include "tests/emulated_gpu/stream.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): these are CUDA's names.
#undef __global__
#undef __device__
#undef __shared__
#undef __forceinline__
#undef __grid_constant__
#undef __launch_bounds__
#define __global__
#define __device__
#define __shared__ static
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __CUDA_ARCH_LIST__ 750, 800, 900, 1000

inline uint3 threadIdx, blockIdx, gridDim;
void __syncthreads();
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace ingot::emulated {

// Blocks run one after another. Their warps take turns, each running to its next barrier.
void run_grid(const cuda::Grid& grid, const std::function<void()>& kernel);
// Suspends the calling CUDA thread. `collective` runs once when its whole warp has arrived.
void sync_warp(void (*collective)());
void warpgroup_barrier();

}  // namespace ingot::emulated

// Host versions of the functions in kernels/cuda/instructions.cuh and launch.cuh.
namespace ingot::cuda {

void mma(float (&c)[4], uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0,
         uint32_t b1);
inline void mma(float (&c)[4], uint32_t a0, uint32_t a1, uint32_t b0) {
  mma(c, a0, a1, 0, 0, b0, 0);
}
float shuffle_xor(float value, int bits);
uint32_t transposed(uint32_t pair);
std::byte* shared_memory();

inline uint32_t pairwise_max(uint32_t a, uint32_t b) {
  const auto larger = [&](int half) { return std::max(unpair(a, half), unpair(b, half)); };
  return pair_of(larger(0), larger(1));  // std::max returns its first argument if that is NaN
}

inline uint32_t positive_mask(uint32_t pair) {
  return (unpair(pair, 0) > 0 ? 0xFFFFU : 0) | (unpair(pair, 1) > 0 ? 0xFFFF0000U : 0);
}

template <class T>
T* element(T* base, int row, int pitch) {
  return base + int64_t{row} * pitch;
}

template <class T>
T load_read_only(const void* address) {
  return *static_cast<const T*>(address);
}

template <class T>
void store_global(void* address, const T& value) {
  *static_cast<T*>(address) = value;
}

// The prefetch really reads, so that ASan checks the address.
inline void prefetch_to_l2(const void* address) {
  static_cast<void>(*static_cast<const volatile char*>(address));
}

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const Grid& grid, cudaStream_t stream,
            const Arguments&... arguments) {
  static_assert((sizeof(Parameters) + ...) <= 4096 &&
                (std::is_trivially_copyable_v<Parameters> && ...));
  const dim3& blocks = grid.blocks;
  emulated::expect(blocks.x > 0 && blocks.y > 0 && blocks.z > 0 && blocks.y < 65536 &&
                       blocks.z < 65536 && grid.threads <= 1024 && grid.threads % kWarpLanes == 0 &&
                       grid.shared_bytes <= ingot_emulated_controls.shared_bytes,
                   "a launch is within the card's limits");
  emulated::enqueue(
      stream, [=] { emulated::run_grid(grid, [&] { kernel(arguments...); }); },
      ingot_emulated_controls.kernel_milliseconds);
}

template <class... Parameters>
int resident_blocks(void (* /*kernel*/)(Parameters...), int threads, size_t shared_bytes,
                    const cudaDeviceProp& /*card*/) {
  constexpr int kThreadsOfHopperKernels = 384;
  const emulated::Controls& controls = ingot_emulated_controls;
  if (controls.loads_only_ptx && threads == kThreadsOfHopperKernels)
    INGOT_CHECK(cudaErrorNoKernelImageForDevice);
  return shared_bytes <= controls.shared_bytes ? controls.resident_blocks : 0;
}

}  // namespace ingot::cuda
