// Runs a thread for each rank of this process, and ends the run on a failure or a stall.
#pragma once

#include "engine/distributed/process_group.h"

namespace ingot {

struct Supervision {
  // A run has stalled once no rank in any process has finished a piece of work for this long.
  double stall_seconds;
  // Must terminate the process. It is called with the first failure if a thread is still running a
  // few seconds later, or at once under MPI, since nothing else would tell the other processes.
  LocalGroup::Handler give_up;
};

// Runs `work` on `count` ranks. Rethrows the first failure, or returns when all processes are done.
void run_ranks(int count, Processes* processes, const Supervision& supervision,
               const std::function<void(const ProcessGroup&)>& work);

}  // namespace ingot
