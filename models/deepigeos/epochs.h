// Which training case each sample of each step is.
#pragma once

#include <span>
#include <vector>

#include "kernels/core/portable.h"
#include "models/epochs.h"

namespace ingot::deepigeos {

// An epoch takes each case once, in an order of its own. Its last batch may be short.
class Epochs {
 public:
  Epochs(int cases, int batch, uint64_t seed)
      : cases_(cases), batch_(std::min(batch, cases)), order_(cases, seed) {}

  int batch() const { return batch_; }
  int last_batch() const { return cases_ - (steps() - 1) * batch_; }
  int steps() const { return ceil_div(cases_, batch_); }

  std::span<const int> cases_of(int64_t step) {
    const auto place = int(step % steps());
    return order_.of(step / steps())
        .subspan(size_t(place) * batch_, place == steps() - 1 ? last_batch() : batch_);
  }

 private:
  int cases_, batch_;
  EpochOrder order_;
};

}  // namespace ingot::deepigeos
