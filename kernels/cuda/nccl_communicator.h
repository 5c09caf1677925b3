#pragma once

#include <cuda_runtime_api.h>

#include "kernels/core/communicator.h"

namespace ingot::cuda {

// Sets `watch`, while it lives, to what the device must call as it waits: that throws if a rank or
// the network has failed. Null in a build without NCCL.
std::unique_ptr<Communicator> connect_nccl(const Rendezvous& rendezvous, cudaStream_t compute,
                                           std::function<void()>& watch);

}  // namespace ingot::cuda
