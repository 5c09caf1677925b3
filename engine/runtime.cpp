#include "engine/runtime.h"

namespace ingot {

void with_collectives(Runtime& runtime, const std::function<void()>& work) {
  try {
    runtime.group.barrier();
    work();
    runtime.group.barrier();
  } catch (...) {
    // The cause is made known first, or the others would report only that their sums broke off.
    runtime.group.local_group().fail(std::current_exception());
    if (runtime.communicator) runtime.communicator->abandon();
    throw;
  }
}

}  // namespace ingot
