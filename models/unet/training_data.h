// From a data folder to a plan, and to preprocessed cases on the device.
#pragma once

#include "engine/runtime.h"
#include "layers/patch_store.h"
#include "models/family.h"
#include "models/segmentation/folds.h"
#include "models/unet/fingerprint.h"

namespace ingot::unet {

struct PlannedData {
  segmentation::Dataset dataset;
  segmentation::ReadingRules rules;
  std::vector<std::string> problems = {};

  // These are set only if there are no problems.
  std::vector<CaseFingerprint> fingerprints = {};
  segmentation::Fold fold = {};
  Description description = {};
  std::vector<int> used_cases = {};  // indices of those in the fold
  int64_t used_voxels = 0;           // after preprocessing

  // Changes if any voxel, the plan or the fold does.
  std::string digest() const;
};

PlannedData plan_data(const Settings& settings, const fs::path& folder);

struct StoredData {
  PatchStore store;
  std::vector<int> training;  // indices in the store
  std::vector<int> validation;
};

// Preprocessed cases are kept in `cache`, under a digest of their voxels and of the plan.
StoredData store_data(const PlannedData& data, const fs::path& cache, const Runtime& runtime);

// A sample of the voxels of each class, for patches to be centred on.
void choose_locations(TrainingVolume& volume, const Targets& targets);

}  // namespace ingot::unet
