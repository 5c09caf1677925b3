// The only use of CUDA's launch syntax and of kernels' attributes. Tests supply their own
// functions, and so compile every kernel and its grid arithmetic for the CPU.
#pragma once

#include "kernels/cuda/check.h"

namespace ingot::cuda {

struct Grid {
  dim3 blocks;
  unsigned threads;
  size_t shared_bytes = 0;  // beside what the kernel declares
};

#ifdef __CUDACC__

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const Grid& grid, cudaStream_t stream,
            const Arguments&... arguments) {
  kernel<<<grid.blocks, grid.threads, grid.shared_bytes, stream>>>(arguments...);
  INGOT_CHECK(cudaGetLastError());
}

// How many such blocks the card holds at once, or 0. It also lets the kernel have that much shared
// memory, for which any amount above 48 KiB must be asked.
template <class... Parameters>
int resident_blocks(void (*kernel)(Parameters...), int threads, size_t shared_bytes,
                    const cudaDeviceProp& card) {
  if (shared_bytes > card.sharedMemPerBlockOptin) return 0;
  if (shared_bytes > card.sharedMemPerBlock) {
    INGOT_CHECK(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                     int(card.sharedMemPerBlockOptin)));
  }
  int each = 0;
  INGOT_CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, threads, shared_bytes));
  return each * card.multiProcessorCount;
}

#endif

}  // namespace ingot::cuda
