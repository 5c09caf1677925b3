#pragma once

#include "engine/ranks/team.h"
#include "kernels/communicator.h"

namespace ingot {

// Sums through the host: in shared memory between threads, and over MPI between processes. It
// serves any device, and each sum is done by the time that its function returns.
std::unique_ptr<Communicator> connect_through_host(const Rank& rank, Device& device);

}  // namespace ingot
