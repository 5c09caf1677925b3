#include "kernels/backend.h"
#include "kernels/cuda/own_kernels.h"

namespace ingot::cuda {

Launch prepare_own_kernel(const kernels::KernelCall& call, cudaStream_t stream) {
  const auto* copy = call.get_if<kernels::CopyBytes>();
  if (!copy) return kernels::kernel_table<Skeletons>().prepare({{}, stream}, call);
  return {[k = *copy, stream](std::byte*) {
    if (k.from) {
      INGOT_CHECK(cudaMemcpyAsync(k.to, k.from, k.bytes, cudaMemcpyDeviceToDevice, stream));
    } else {
      INGOT_CHECK(cudaMemsetAsync(k.to, 0, k.bytes, stream));
    }
  }};
}

std::vector<int> compiled_architectures() {
  std::vector<int> architectures{__CUDA_ARCH_LIST__};
  for (int& architecture : architectures) architecture /= 10;
  return architectures;
}

}  // namespace ingot::cuda
