#include "engine/runtime.h"

namespace ingot {

void with_collectives(Runtime& runtime, const std::function<void()>& work) {
  try {
    runtime.rank.meet();
    work();
    runtime.rank.meet();
  } catch (...) {
    // The cause is made known first, or the others would report only that their sums broke off.
    runtime.rank.team().fail(std::current_exception());
    if (runtime.communicator) runtime.communicator->abandon();
    throw;
  }
}

}  // namespace ingot
