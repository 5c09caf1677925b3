// From a data folder to a plan and a fold.
#pragma once

#include "models/segmentation/folds.h"
#include "models/unet/fingerprint.h"
#include "models/unet/given_plan.h"

namespace ingot::unet {

struct UsedCase {
  int index;    // in the data set
  Index3 size;  // after preprocessing
};

struct PlannedData {
  segmentation::Dataset dataset;
  segmentation::ReadOptions rules;
  std::vector<std::string> problems = {};

  // These are set only if there are no problems.
  std::vector<CaseFingerprint> fingerprints = {};
  segmentation::Fold fold = {};
  Description description = {};
  std::vector<UsedCase> used = {};  // those in the fold
  int64_t used_voxels = 0;

  // Changes if any voxel, the plan or the fold does.
  std::string digest() const;
};

// `pretrained` is the model that a new run starts from.
PlannedData plan_data(const Settings& settings, const fs::path& folder,
                      const std::optional<ModelFile>& pretrained,
                      const ModelFile* checkpoint = nullptr);

}  // namespace ingot::unet
