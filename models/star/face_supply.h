// As many training faces as fit the budget lie on the device. The others are read from the cache a
// few steps ahead.
#pragma once

#include "layers/read_ahead.h"
#include "models/star/batches.h"

namespace ingot::star {

class FaceSupply {
 public:
  // `shard` is this rank's, of each batch.
  FaceSupply(const Survey& survey, const TrainingOptions& options, const fs::path& cache,
             const Shard& shard, const Runtime& runtime);

  FaceStore& store() { return store_; }
  // Before the step's batch is made.
  void bring(int64_t step);

 private:
  struct Origin {
    size_t photo, face;
  };

  void load_all(const ProcessGroup& group);
  std::vector<Cutout> cutouts_of(size_t photo);
  std::function<std::map<int, Picture>()> reader_of_absent_faces(int64_t step);

  const Survey& survey_;
  Shard shard_;
  Cutter cutter_;
  FaceStore store_;
  int faces_ = 0;
  std::map<int, Origin> absent_;
  std::optional<EpochOrder> order_;  // once the faces are counted
  Prefetcher<std::map<int, Picture>> ahead_;
};

}  // namespace ingot::star
