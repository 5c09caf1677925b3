// Which training case each sample of each step is.
#pragma once

#include <numeric>
#include <span>
#include <vector>

#include "kernels/random.h"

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
      kernels::Random random(seed_, epoch, 0, kernels::Use::case_order);
      std::iota(order_.begin(), order_.end(), 0);
      for (int i = int(order_.size()) - 1; i > 0; --i)
        std::swap(order_[i], order_[random.below(i + 1)]);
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
