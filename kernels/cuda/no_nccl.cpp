#include "kernels/cuda/nccl_communicator.h"

namespace ingot::cuda {

std::unique_ptr<Communicator> connect_nccl(const Membership& /*membership*/,
                                           cudaStream_t /*compute*/,
                                           std::function<void()>& /*watch*/) {
  return nullptr;
}

}  // namespace ingot::cuda
