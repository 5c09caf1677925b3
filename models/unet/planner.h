// nnU-Net's default planner for 3d_fullres, and the fingerprints of the cases that it plans from.
#pragma once

#include "models/segmentation/dataset.h"
#include "models/unet/config.h"
#include "models/unet/plan.h"

namespace ingot::unet {

// The little that planning needs to know of each case.
struct CaseFingerprint {
  Vector3 spacing;  // this and the sizes are in the turned scan's axis order
  Index3 size;
  Index3 cropped_size;
  std::vector<std::vector<float>> ct_quantiles = {};  // by channel, of the foreground
  std::vector<bool> has_label = {};
  int lateral_axis = 2;
  std::string digest = {};
};

struct DatasetStats {
  std::vector<CaseFingerprint> cases;  // in the data set's order
  std::vector<std::string> problems;
};

// Reads every file of the data set, and so finds every problem in one pass.
DatasetStats fingerprint_cases(const segmentation::Dataset& dataset,
                               const segmentation::ReadOptions& rules, const HostBudget& budget);

// Of all that preprocessing reads.
std::string digest_of(const segmentation::Case& scan);

// nnU-Net's default planner for 3d_fullres.
struct Topology {
  Index3 patch;  // rounded up to what the strides divide
  Index3 divisor;
  std::vector<Stage> stages;

  // Upstream's fitted proxy for PyTorch's memory use, which keeps our plans the same as theirs.
  int64_t cost(int labels) const;
};

// It always has two stages or more, if need be by enlarging the patch.
Topology topology_of(const Index3& patch, const Vector3& spacing, const std::vector<int>& features);

// For a patch that the user gave: warns if it has to be enlarged.
Topology topology_of_given(const Index3& patch, const Vector3& spacing,
                           const std::vector<int>& features);

// `labels` counts the entries of dataset.json's "labels".
Plan make_plan(std::span<const CaseFingerprint> cases,
               const std::vector<std::string>& channel_names, int labels,
               const PlanRequest& request);

}  // namespace ingot::unet
