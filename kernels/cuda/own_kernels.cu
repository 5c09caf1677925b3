// Instantiates the catalog's workers in the CUDA skeletons.
#include "kernels/catalog.h"
#include "kernels/cuda/own_kernels.h"
#include "kernels/cuda/skeletons.cuh"

namespace ingot::cuda {
namespace {

template <class T, class K>
Launch typed_launch(const K& k, cudaStream_t stream) {
  Skeletons measure{{}, stream};
  kernels::run<T>(measure, k);
  const auto enqueue = [k, stream](std::byte* workspace) {
    Skeletons on{kernels::Scratch(workspace), stream};
    kernels::run<T>(on, k);
  };
  return {enqueue, measure.used()};
}

struct Preparer {
  cudaStream_t stream;

  template <class K>
  Launch operator()(const K& k) const {
    if constexpr (requires { k.dtype; }) {
      if (k.dtype == DType::bf16) return typed_launch<Bf16>(k, stream);
    }
    return typed_launch<float>(k, stream);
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

}  // namespace ingot::cuda
