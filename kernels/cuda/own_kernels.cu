// Instantiates the catalog's workers in the CUDA skeletons.
#include "kernels/catalog.h"
#include "kernels/cuda/attention.cuh"
#include "kernels/cuda/own_kernels.h"
#include "kernels/cuda/skeletons.cuh"

namespace ingot::cuda {
namespace {

template <class K>
Launch launch_of(void (*run)(Skeletons&, const K&), const K& k, cudaStream_t stream,
                 const char* plan = "") {
  Skeletons measure{{}, stream};
  run(measure, k);
  const auto enqueue = [run, k, stream](std::byte* workspace) {
    Skeletons on{kernels::Scratch(workspace), stream};
    run(on, k);
  };
  return {enqueue, measure.used(), plan};
}

template <class T, class K>
void run_workers(Skeletons& on, const K& k) {
  kernels::run<T>(on, k);
}

struct Preparer {
  cudaStream_t stream;

  template <class K>
  Launch operator()(const K& k) const {
    if constexpr (requires { attention::serves(k.dtype, k.in); }) {
      if (attention::serves(k.dtype, k.in))
        return launch_of<K>(attention::run, k, stream, "tensor cores");
    }
    if constexpr (requires { k.dtype; }) {
      if (k.dtype == DType::bf16) return launch_of(run_workers<Bf16, K>, k, stream);
    }
    return launch_of(run_workers<float, K>, k, stream);
  }
  Launch operator()(const kernels::CopyBytes& k) const {
    return {[k, on = stream](std::byte*) {
      if (k.from) {
        INGOT_CHECK(cudaMemcpyAsync(k.to, k.from, k.bytes, cudaMemcpyDeviceToDevice, on));
      } else {
        INGOT_CHECK(cudaMemsetAsync(k.to, 0, k.bytes, on));
      }
    }};
  }
  Launch operator()(const kernels::Convolution&) const {
    throw std::logic_error("convolutions are planned by the device");
  }
};

}  // namespace

Launch prepare_own_kernel(const kernels::Kernel& kernel, cudaStream_t stream) {
  return std::visit(Preparer{stream}, kernel.arguments);
}

std::vector<int> compiled_architectures() {
  std::vector<int> architectures{__CUDA_ARCH_LIST__};
  for (int& architecture : architectures) architecture /= 10;
  return architectures;
}

}  // namespace ingot::cuda
