// The only use of CUDA's launch syntax. Tests supply their own `launch`, and so compile every
// kernel and its grid arithmetic for the CPU.
#pragma once

#include "kernels/cuda/check.h"

#ifdef __CUDACC__
namespace ingot::cuda {

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), dim3 grid, unsigned threads, cudaStream_t stream,
            const Arguments&... arguments) {
  kernel<<<grid, threads, 0, stream>>>(arguments...);
  INGOT_CHECK(cudaGetLastError());
}

}  // namespace ingot::cuda
#endif
