#pragma once

#include "engine/distributed/process_group.h"
#include "kernels/core/communicator.h"

namespace ingot {

// Returns a communicator that all-reduces on the host: in shared memory between threads, and over
// MPI between processes. It works with any device, and each all-reduce blocks until it is complete.
std::unique_ptr<Communicator> connect_through_host(const ProcessGroup& group, Device& device);

}  // namespace ingot
