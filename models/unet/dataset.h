// From a data folder to a plan, a split, and the patches of each step.
#pragma once

#include "io/tensors/tensor_cache.h"
#include "layers/segmentation_loss.h"
#include "models/data/augmentation.h"
#include "models/data/patches.h"
#include "models/model_file.h"
#include "models/segmentation/dataset.h"
#include "models/unet/planner.h"

namespace ingot::unet {

// A plan that is not made from the data: nnU-Net's own, or that of a model to start from.
struct GivenPlan {
  Plan plan;
  fs::path source;
  bool is_for_other_data = false;
  std::string orientation = {};  // that the reader of nnU-Net's plans turns scans to, if any

  void check_channels(const segmentation::Dataset& dataset) const;
  // With what the user has fixed. One for other data takes from `own` the normalisation of any
  // channel that is of another kind.
  Plan in_place_of(const Plan& own, const PlanRequest& request) const;
};

// From `plan.file`, or else `pretrained`. A resumed run has it in its checkpoint.
std::optional<GivenPlan> given_plan(const TrainingConfig& config, const RunContext& context);

// From a data folder to a plan and a fold.
struct UsedCase {
  int index;    // in the data set
  Index3 size;  // after preprocessing
};

struct PlannedData {
  segmentation::Dataset dataset;
  segmentation::ReadOptions rules;

  std::vector<CaseFingerprint> fingerprints = {};
  Split split = {};
  Description description = {};
  std::vector<UsedCase> used = {};  // those in the fold
  int64_t used_voxels = 0;

  // Changes if any voxel, the plan or the fold does.
  std::string digest() const;
};

// Throws DataProblems with all that it finds.
PlannedData plan_data(const TrainingConfig& config, const RunContext& context);

// As TrainingVolume lists them.
struct Locations {
  std::vector<int32_t> voxels;
  std::vector<int32_t> list_ends;
};

Locations choose_locations(std::span<const int16_t> labels, const Targets& targets);

// The preprocessed cases: on the device if they all fit its budget, and otherwise mapped from the
// cache, where each lies under a digest of its voxels and of the plan.
class PatchLoader {
 public:
  enum class Pool : uint8_t { training, validation };

  PatchLoader(std::shared_ptr<const PlannedData> data, const TrainingConfig& config,
              const fs::path& cache, const Runtime& runtime);

  // For one graph of each pool. `opposite` is as for PatchStore::crop.
  PatchCropper cropper(Pool pool, Value step, const std::vector<int16_t>& opposite);
  // Before that graph runs.
  void load(Pool pool, int64_t step);

 private:
  void prepare_all(const HostBudget& budget, const ProcessGroup& group);
  CacheKey key_of(const UsedCase& used) const;
  TensorFile prepare(const UsedCase& used) const;
  TrainingVolume view_of(const UsedCase& used, const auto& values) const;

  std::shared_ptr<const PlannedData> data_;
  Device& device_;
  TensorCache cache_;
  std::string plan_origin_;  // the settings that chose the plan, so each plan has its own entries
  std::array<std::vector<int>, 2> pools_;  // of places among the used cases
  std::optional<PatchStore> store_;
  std::array<std::optional<PatchStream>, 2> streams_;
};

}  // namespace ingot::unet
