#include "engine/runtime.h"

namespace ingot {

void with_collectives(Runtime& runtime, const std::function<void()>& work) {
  try {
    runtime.group.barrier();
    work();
    runtime.group.barrier();
  } catch (...) {
    // Publish the failure first, or the other ranks would report only an aborted all-reduce.
    runtime.group.local_group().fail(std::current_exception());
    if (runtime.communicator) runtime.communicator->abandon();
    throw;
  }
}

}  // namespace ingot
