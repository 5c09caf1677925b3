// Fills a rank's batches. What each sample shows depends on the seed alone.
#pragma once

#include "models/diffusion/dataset.h"
#include "models/diffusion/trainer.h"
#include "models/photo_store.h"

namespace ingot::diffusion {

class PictureSupply {
 public:
  PictureSupply(std::vector<Artwork> cases, const TrainingOptions& options, const Shard& shard,
                const Batch& batch, Runtime& runtime);

  // Batches are numbered through the run, with several to a step if they are accumulated.
  void draw(int64_t batch);

 private:
  kernels::SampleKey key_of(int64_t batch, int sample) const;
  int case_of(int64_t batch, int sample);
  kernels::DiffusionSample subject_of(int64_t batch, int sample);
  SamplerCoefficients noising_of(int64_t batch, int sample) const;
  StepParamsBuffer::Planner for_each_sample(const auto& item_of) const;
  PhotoStore::Contents contents();
  Graph batch_graph(const Batch& batch) const;

  std::vector<Artwork> cases_;
  const TrainingOptions& options_;
  Shard shard_;
  int steps_in_epoch_;
  EpochOrder order_;
  PhotoStore store_;
  Variable subjects_;
  std::array<StepParamsBuffer, 3> plans_;
  Program make_batch_;
};

}  // namespace ingot::diffusion
