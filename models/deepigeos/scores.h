// Upstream's three metrics, averaged over the cases for which each is defined.
#pragma once

#include "engine/host_tensor.h"
#include "io/documents.h"
#include "kernels/segmentation/masks.h"

namespace ingot::deepigeos {

class ScoreSums {
 public:
  ScoreSums() = default;
  explicit ScoreSums(const HostTensor& lanes) { add(lanes); }

  // Takes a result of ops::ScoreMask, or a sum of them.
  void add(const HostTensor& lanes);

  // NaN if it is defined for no case.
  double dice() const { return mean(kernels::MaskScore::kDice, kernels::MaskScore::kHasDice); }
  // "dice", "iou" and "assd".
  Json means() const;
  // For each of those, how many cases it leaves out.
  Json undefined() const;
  // Both, as figures of the log.
  Json figures(const std::string& prefix) const;

 private:
  double mean(int lane, int count) const { return sums_[lane] / sums_[count]; }

  std::array<double, kernels::MaskScore::kCount> sums_{};
};

}  // namespace ingot::deepigeos
