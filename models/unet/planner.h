// nnU-Net's default planner for 3d_fullres.
#pragma once

#include "models/unet/fingerprint.h"

namespace ingot::unet {

// With the most channels, this keeps the planes of a batch within what one CUDA grid can index.
constexpr int kLargestBatch = 255;

// What the user has fixed, and so the planner does not choose.
struct PlanRequest {
  double memory_gb = 8;
  std::vector<int> features = {};       // by stage, which also caps their number
  std::optional<Vector3> spacing = {};  // this and the patch are in the file's axis order
  std::optional<Index3> patch = {};
  std::optional<int> batch = {};
  std::optional<bool> batch_dice = {};

  static PlanRequest from(const Settings& settings);
};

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
