#pragma once

#include "engine/distributed/process_group.h"
#include "kernels/core/communicator.h"

namespace ingot {

// Sums through the host: in shared memory between threads, and over MPI between processes. It
// serves any device, and each sum is done by the time that its function returns.
std::unique_ptr<Communicator> connect_through_host(const ProcessGroup& group, Device& device);

}  // namespace ingot
