// Which training case each sample of each step is.
#pragma once

#include <span>
#include <vector>

#include "kernels/portable.h"
#include "models/epochs.h"

namespace ingot::deepigeos {

// An epoch takes each case once, in an order of its own. Its last batch may be short.
class Epochs {
 public:
  Epochs(int cases, int batch, uint64_t seed)
      : batch_(std::min(batch, cases)), seed_(seed), order_(cases) {}

  int batch() const { return batch_; }
  int last_batch() const { return int(order_.size()) - (steps() - 1) * batch_; }
  int steps() const { return ceil_div(int(order_.size()), batch_); }

  std::span<const int> cases_of(int64_t step) {
    if (const int64_t epoch = step / steps(); epoch != shuffled_epoch_) {
      order_ = epoch_order(int(order_.size()), seed_, epoch);
      shuffled_epoch_ = epoch;
    }
    const auto place = int(step % steps());
    return std::span(order_).subspan(size_t(place) * batch_,
                                     place == steps() - 1 ? last_batch() : batch_);
  }

 private:
  int batch_;
  uint64_t seed_;
  std::vector<int> order_;
  int64_t shuffled_epoch_ = -1;
};

}  // namespace ingot::deepigeos
