// Lets a host compiler build CUDA kernels. Include it before them.
#pragma once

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

inline uint3 threadIdx, blockIdx, gridDim;
void __syncthreads();
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace ingot::emulated {

// Blocks run one after another. Their threads take turns, each running to its next barrier.
void run_grid(dim3 grid, unsigned threads, const std::function<void()>& kernel);

}  // namespace ingot::emulated

namespace ingot::cuda {

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), dim3 grid, unsigned threads, cudaStream_t stream,
            const Arguments&... arguments) {
  static_assert((sizeof(Parameters) + ...) <= 4096 &&
                (std::is_trivially_copyable_v<Parameters> && ...));
  emulated::expect(
      grid.x > 0 && grid.y > 0 && grid.z > 0 && grid.y < 65536 && grid.z < 65536 && threads <= 1024,
      "a launch is within the card's limits");
  emulated::enqueue(stream,
                    [=] { emulated::run_grid(grid, threads, [&] { kernel(arguments...); }); });
}

}  // namespace ingot::cuda
