#include "kernels/cuda/nccl_communicator.h"

namespace ingot::cuda {

std::unique_ptr<Communicator> connect_nccl(const Rendezvous& /*rendezvous*/,
                                           cudaStream_t /*compute*/,
                                           std::function<void()>& /*check_peers*/) {
  return nullptr;
}

}  // namespace ingot::cuda
