#pragma once

#include <cuda_runtime_api.h>

#include "kernels/core/communicator.h"

namespace ingot::cuda {

// Returns null in a build without NCCL. While the communicator lives, `check_peers` holds a
// function that throws if a rank or the network has failed. The device calls it while it waits.
std::unique_ptr<Communicator> connect_nccl(const Rendezvous& rendezvous, cudaStream_t compute,
                                           std::function<void()>& check_peers);

}  // namespace ingot::cuda
