// What `ingot selftest` runs of each family: its published layers, few of them, on a small input.
#pragma once

#include "models/family.h"

namespace ingot::selftest {

struct Case {
  std::string recipe;
  Json changes;  // to its settings
  WorkloadShape shape;
  Index3 predicted;  // the size of the scan or the picture to predict
};

std::vector<Case> cases();

}  // namespace ingot::selftest
