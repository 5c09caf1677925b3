// nnU-Net's default planner for 3d_fullres, and the fingerprints of the cases that it plans from.
#pragma once

#include "models/segmentation/dataset.h"
#include "models/unet/plan.h"

namespace ingot::unet {

// What the planner needs to know about one case.
struct CaseFingerprint {
  Vector3 spacing;  // this and the sizes are in the reoriented scan's axis order
  Index3 size;
  Index3 cropped_size;
  std::vector<std::vector<float>> ct_quantiles = {};  // of the foreground, for each CT channel
  std::vector<bool> has_label = {};
  int lateral_axis = 2;
  std::string digest = {};  // see digest_of
  uint64_t image_digest = 0;
};

struct DatasetStats {
  std::vector<CaseFingerprint> cases;  // in the data set's order
  std::vector<std::string> problems;
};

// Reads every file of the data set, and so finds every problem in one pass.
DatasetStats fingerprint_cases(const segmentation::Dataset& dataset,
                               const segmentation::ReadOptions& options, const HostBudget& budget);

// Returns a digest of everything in the case that preprocessing reads.
std::string digest_of(const segmentation::Case& scan);

// A patch size, and the network stages that fit it.
struct Topology {
  Index3 patch;  // a multiple of `divisor`, the product of the strides
  Index3 divisor;
  std::vector<Stage> stages;

  // nnU-Net's empirical proxy for PyTorch's memory use. Using it keeps the plans the same as
  // theirs.
  int64_t cost(int labels) const;
};

// Returns the topology for a patch that the user chose, and warns if the patch must be enlarged.
Topology topology_of_given(const Index3& patch, const Vector3& spacing,
                           const std::vector<int>& features);

// `labels` counts the entries of dataset.json's "labels".
Plan make_plan(std::span<const CaseFingerprint> cases,
               const std::vector<std::string>& channel_names, int labels,
               const PlanRequest& request);

}  // namespace ingot::unet
