// Runs a thread for each rank of this process, and sees to it that they all end.
#pragma once

#include "engine/distributed/process_group.h"

namespace ingot {

struct Supervision {
  // A run has stalled once no rank in any process has finished a piece of work for this long.
  double stall_seconds;
  // Must end the process. It gets the first cause when a thread has not ended soon after a failure,
  // or at once if there are other processes, which nothing else would tell.
  LocalGroup::Handler give_up;
};

// Throws the first cause of a failure. Otherwise it returns once every process has finished.
void run_ranks(int count, Processes* processes, const Supervision& supervision,
               const std::function<void(const ProcessGroup&)>& work);

}  // namespace ingot
