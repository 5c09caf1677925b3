// nnU-Net's data set fingerprint: the statistics of each case that the planner needs.
#pragma once

#include "models/segmentation/dataset.h"

namespace ingot::unet {

struct CaseFingerprint {
  Vector3 spacing;  // this and the sizes are in the reoriented scan's axis order
  Index3 size;
  Index3 cropped_size;
  std::vector<std::vector<float>> ct_quantiles = {};  // of the foreground, for each CT channel
  std::vector<bool> has_label = {};
  int lateral_axis = 2;
  std::string digest = {};  // see digest_of
  uint64_t image_digest = 0;
  bool has_spacing = true;
};

struct DatasetStats {
  std::vector<CaseFingerprint> cases;  // in the data set's order
  std::vector<std::string> problems;
};

// Finds every problem of the data set in one pass. It reads each case, unless the cache or an
// earlier call has its fingerprint and none of its files has changed since.
DatasetStats fingerprint_cases(const segmentation::Dataset& dataset,
                               const segmentation::ReadOptions& options, const HostBudget& budget,
                               const fs::path& cache);

// Returns a digest of everything in the case that preprocessing reads.
std::string digest_of(const segmentation::Case& scan);

}  // namespace ingot::unet
