#include "models/epochs.h"

#include <numeric>

#include "engine/error.h"
#include "kernels/core/random.h"

namespace ingot {

RunLength::RunLength(const Settings& settings) : epochs_(settings.integer("epochs", 1, 1'000'000)) {
  if (!settings.is_auto("steps")) steps_ = settings.integer("steps", 1, INT32_MAX);
  if (steps_ && settings.source_of("epochs") == "--set" &&
      !settings.source_of("steps").starts_with("--"))
    settings.reject("steps", "auto for epochs to set the run's length. Pass --steps auto");
}

int64_t RunLength::total_steps(int steps_per_epoch) const {
  const int64_t total = steps_.value_or(epochs_ * steps_per_epoch);
  if (total > INT32_MAX)
    refuse("{} epochs are more than {} steps. Lower epochs", epochs_, INT32_MAX);
  return total;
}

std::vector<int> epoch_order(int cases, uint64_t seed, int64_t epoch) {
  kernels::Random random(seed, epoch, 0, kernels::Use::case_order);
  std::vector<int> order(cases);
  std::iota(order.begin(), order.end(), 0);
  for (int i = cases - 1; i > 0; --i) std::swap(order[i], order[random.below(i + 1)]);
  return order;
}

}  // namespace ingot
