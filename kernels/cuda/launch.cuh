// The only use of CUDA's launch syntax and kernel attributes. The emulated GPU replaces these two
// functions, so that tests can run every kernel and its grid arithmetic on the CPU.
#pragma once

#include "kernels/cuda/check.h"

namespace ingot::cuda {

struct Grid {
  dim3 blocks;
  unsigned threads;
  size_t shared_bytes = 0;  // dynamic shared memory
};

#ifdef __CUDACC__

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const Grid& grid, cudaStream_t stream,
            const Arguments&... arguments) {
  kernel<<<grid.blocks, grid.threads, grid.shared_bytes, stream>>>(arguments...);
  INGOT_CHECK(cudaGetLastError());
}

// Returns how many blocks of the kernel can be resident on the GPU at once, or 0 if none fits. It
// also opts the kernel in to more than 48 KiB of shared memory if it needs that.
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
