// Fills a rank's batch for each step.
#pragma once

#include "layers/planned_rows.h"
#include "models/monouni/batch.h"
#include "models/monouni/draws.h"
#include "models/photo_store.h"

namespace ingot::monouni {

class FrameSupply {
 public:
  // `shard` is this rank's, of each batch.
  FrameSupply(std::span<const Frame> frames, const TrainingOptions& options, const Shard& shard,
              const StoredBatch& batch, Runtime& runtime);

  void draw(int64_t step);

 private:
  PhotoStore::Contents contents();
  HostTensor frame_samples_of(int64_t step);
  Graph batch_graph(const TrainingOptions& options, const StoredBatch& batch, Runtime& runtime);

  std::span<const Frame> frames_;
  Shard shard_;
  Draws draws_;
  std::vector<int> first_objects_;
  PhotoStore store_;
  Variable frame_samples_;
  StepParamsBuffer plan_;
  Program make_batch_;
};

}  // namespace ingot::monouni
