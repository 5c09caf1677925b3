// A run that passes over its data a number of times.
#pragma once

#include <utility>

#include "io/config/settings.h"

namespace ingot {

// From the settings `epochs` and `steps`, of which the second wins unless it is auto.
class RunLength {
 public:
  explicit RunLength(const Settings& settings);

  int64_t epochs() const { return epochs_; }
  int64_t total_steps(int steps_per_epoch) const;

 private:
  int64_t epochs_;
  std::optional<int64_t> steps_;
};

// From the setting data.last_batch: one that is short is dropped, or filled from the epoch's start.
class LastBatch {
 public:
  explicit LastBatch(const Settings& settings)
      : dropped_(settings.choice("data.last_batch", {"filled", "dropped"}) == 1) {}

  int steps_for(int cases, int batch) const {
    return std::max((dropped_ ? cases : cases + batch - 1) / batch, 1);
  }

 private:
  bool dropped_;
};

// Each case once, in an order that depends only on the seed and the epoch.
std::vector<int> epoch_order(int cases, uint64_t seed, int64_t epoch);

// That, kept from one call to the next.
class EpochOrder {
 public:
  EpochOrder(int cases, uint64_t seed) : seed_(seed), order_(cases) {}

  std::span<const int> of(int64_t epoch) {
    if (std::exchange(epoch_, epoch) != epoch)
      order_ = epoch_order(int(order_.size()), seed_, epoch);
    return order_;
  }

 private:
  uint64_t seed_;
  int64_t epoch_ = -1;
  std::vector<int> order_;
};

}  // namespace ingot
