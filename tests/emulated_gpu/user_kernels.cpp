// The kernel benchmark's CUDA example, and two faults that only a GPU kernel can have.
#include <ingot/kernel.h>

#include "tests/emulated_gpu/simt.h"

#pragma push_macro("INGOT_KERNELS")
#undef INGOT_KERNELS
#define INGOT_KERNELS(...) static_assert(true)
#include "matmul_cuda.inc"
#pragma pop_macro("INGOT_KERNELS")

namespace {

int other_stream(const ingot_problem* problem, const ingot_buffers* buffers) {
  static cudaStream_t own = nullptr;
  if (!own) cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking);
  ingot_buffers changed = *buffers;
  changed.stream = own;
  return launch_tiled(problem, &changed);
}

int illegal_address(const ingot_problem* /*problem*/, const ingot_buffers* buffers) {
  ingot::emulated::enqueue(static_cast<cudaStream_t>(buffers->stream),
                           [] { ingot::emulated::sticky_error() = cudaErrorIllegalAddress; });
  return 0;
}

}  // namespace

INGOT_KERNELS({"other_stream", supports, other_stream, nullptr},
              {"illegal_address", supports, illegal_address, nullptr},
              {"tiled", supports, launch_tiled, nullptr});
