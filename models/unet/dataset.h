// Turns a data folder into a plan, a split, and the patches of each step.
#pragma once

#include "io/tensors/tensor_cache.h"
#include "layers/segmentation_loss.h"
#include "models/data/augmentation.h"
#include "models/data/patches.h"
#include "models/model_file.h"
#include "models/segmentation/folds.h"
#include "models/unet/lowres_folds.h"
#include "models/unet/planner.h"

namespace ingot::unet {

// A case that the fold trains or validates on.
struct UsedCase {
  int index;    // in the data set
  Index3 size;  // after preprocessing
};

struct PlannedData {
  segmentation::Dataset dataset;
  segmentation::ReadOptions options;

  std::vector<CaseFingerprint> fingerprints = {};
  RunCases cases = {};
  Split split = {};  // with fold=all, it validates on the training cases
  Description description = {};
  std::vector<UsedCase> used = {};  // those in the fold
  int64_t used_voxels = 0;
  std::optional<LowresFolds> lowres = {};  // of a cascade, unless it is only being checked

  int label_entries() const { return int(dataset.scheme.to_json().at("labels").size()); }
  VolumeChannels channels() const { return {options.channels, description.plan.cascade ? 2 : 1}; }
  Json held_out_names() const { return split_names(cases).at("val"); }
  // Changes if any voxel, the plan or the fold does.
  std::string digest() const;
};

// Parses plan.configuration. Returns nothing for `auto`, or if plan.file defines the name.
std::optional<PlannedConfiguration> named_configuration(const TrainingConfig& config);

// Fingerprints every case, and plans the run. Throws DataProblems with every problem that it finds.
PlannedData plan_data(const TrainingConfig& config, const RunContext& context);

// Sampled voxels of each class, for centring patches on. See TrainingVolume for the layout.
struct Locations {
  std::vector<int32_t> voxels;
  std::vector<int32_t> list_ends;
};

Locations choose_locations(std::span<const int16_t> labels, const Targets& targets);

// Supplies patches of the preprocessed cases. The cases stay on the device if they all fit its
// budget. Otherwise they are mapped from the cache, keyed by digests of their voxels and the plan.
class PatchLoader {
 public:
  enum class Pool : uint8_t { training, validation };

  PatchLoader(std::shared_ptr<const PlannedData> data, const TrainingConfig& config,
              const fs::path& cache, Runtime& runtime);

  // Call this once for each pool. `opposite` is as for PatchStore::crop.
  PatchCropper cropper(Pool pool, Value step, const std::vector<int16_t>& opposite);
  // Call this before each run of the pool's graph, to upload any streamed patches.
  void load(Pool pool, int64_t step);

 private:
  void predict_previous_stage(const Config& config, Runtime& runtime);
  void prepare_all(const HostBudget& budget, const ProcessGroup& group);
  CacheKey key_of(const UsedCase& used) const;
  CacheKey previous_stage_key(const UsedCase& used) const;
  segmentation::Case read_unchanged(const UsedCase& used) const;
  TensorFile prepare(const UsedCase& used);
  TrainingVolume view_of(const UsedCase& used, const auto& values) const;

  std::shared_ptr<const PlannedData> data_;
  Device& device_;
  TensorCache cache_;
  std::string plan_origin_;  // the settings that chose the plan; part of each cache key
  std::array<std::vector<int>, 2> pools_;  // for each Pool, indices into PlannedData::used
  std::optional<PatchStore> store_;
  std::array<std::optional<PatchStream>, 2> streams_;
};

}  // namespace ingot::unet
