// The preprocessed cases: on the device if they all fit its budget, and otherwise mapped from the
// cache, where each lies under a digest of its voxels and of the plan.
#pragma once

#include "io/tensors/tensor_cache.h"
#include "layers/augmentation.h"
#include "layers/patch_stream.h"
#include "models/unet/training_data.h"

namespace ingot::unet {

class PatchSupply {
 public:
  enum class Pool : uint8_t { training, validation };

  PatchSupply(std::shared_ptr<const PlannedData> data, const Settings& settings,
              const fs::path& cache, const Runtime& runtime);

  // For one graph of each pool. `opposite` is as for PatchStore::cut.
  PatchCutter cutter(Pool pool, Value step, const std::vector<int16_t>& opposite);
  // Before that graph runs.
  void bring(Pool pool, int64_t step);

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
