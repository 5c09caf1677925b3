// The little that planning needs to know of each case.
#pragma once

#include "models/segmentation/cases.h"
#include "models/unet/plan.h"

namespace ingot::unet {

struct CaseFingerprint {
  Vector3 spacing;  // this and the sizes are in the turned scan's axis order
  Index3 size;
  Index3 cropped_size;
  std::vector<std::vector<float>> ct_quantiles = {};  // by channel, of the foreground
  std::vector<bool> has_label = {};
  int lateral_axis = 2;
  std::string digest = {};
};

struct Survey {
  std::vector<CaseFingerprint> cases;  // in the data set's order
  std::vector<std::string> problems;
};

// Reads every file of the data set, and so finds every problem in one pass.
Survey survey(const segmentation::Dataset& dataset, const segmentation::ReadOptions& rules,
              const HostBudget& budget);

// Of all that preprocessing reads.
std::string digest_of(const segmentation::Case& scan);

}  // namespace ingot::unet
