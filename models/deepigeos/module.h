// Trains on whole volumes. Their sizes differ, so each size has its own program, and a batch is
// accumulated one volume at a time.
#pragma once

#include "models/data/loader.h"
#include "models/deepigeos/cascade.h"
#include "models/deepigeos/dataset.h"
#include "models/training/trainer.h"

namespace ingot::deepigeos {

// The networks alone, which is all that a benchmark needs.
class Networks : public Module {
 public:
  Networks(Trainer& trainer, const TrainingConfig& config, const Description& description)
      : Module(trainer),
        cascade(config.architecture, description.pnet_width, trainer.store, trainer.runtime) {}

  void complete(ModelFile& model, int64_t /*steps_done*/) const override {
    if (cascade.refines())
      model.weights.merge(with_prefix(cascade.pnet_store().save(), kPnetPrefix));
  }

  Cascade cascade;
};

class Training final : public Networks {
 public:
  // `pnet` is null for a P-Net's own run, and when a run resumes.
  Training(Trainer& trainer, std::shared_ptr<const TrainingData> data, const TrainingConfig& config,
           const Description& description, const ModelFile* pnet, fs::path run);

  void load(int64_t batch) override;
  void step(const MicroBatch& part) override;
  Json training_metrics(const EpochEnd& epoch) override;
  Json validate(const EpochEnd& epoch, bool ema) override;
  void save_state(ModelFile& checkpoint) const override;
  void load_state(const ModelFile& checkpoint) override;

 private:
  int batch_size_at(int64_t step) const;
  int case_at(int64_t batch);
  bool uses(int index) const;
  SampleSource sample_source();
  Index3 largest(bool validation) const;
  Graph augmentation_graph(const StoredCase& stored);
  Graph step_graph(const Index3& size);
  Graph update_graph(int samples);
  Graph validation_graph(const StoredCase& stored);
  void save_masks(int first, const fs::path& folder) const;

  std::shared_ptr<const TrainingData> data_;
  TrainingConfig config_;
  fs::path run_;
  std::array<float, 3> spacing_{};
  bool accumulates_;
  EpochOrder order_;
  DataLoader loader_;
  Variable input_, labels_, mask_, proposal_;  // each is large enough for any case
  Variable key_, loss_, scores_, batch_scores_;
  Variable training_scores_;  // summed over the epoch's steps and over the ranks

  // The three tables hold indices into `programs_`: each case's augmentation or validation, the
  // step for each volume size, and the update for each batch size.
  std::vector<Program> programs_;
  std::map<int, size_t> of_case_;
  std::map<Index3, size_t> of_size_;
  std::map<int, size_t> of_batch_size_;
};

}  // namespace ingot::deepigeos
