// What training keeps of each photograph, decoded once and cached.
#pragma once

#include <atomic>

#include "io/tensors/tensor_cache.h"
#include "models/star/dataset.h"
#include "models/star/description.h"
#include "models/star/options.h"

namespace ingot::star {

// A training face has all of its photograph that augmentation is likely to reach. A held-out one
// has just its crop.
struct Cutout {
  Picture picture;
  Square square;  // these two are in `picture`
  Points points;
  float scale = 1;  // of a training face, from its photograph
};

class Cutter {
 public:
  Cutter(const Dataset& dataset, const TrainingOptions& options, const fs::path& cache);

  // One for each face. Adds the file and its labels to `digest`. Any thread may call it.
  std::vector<Cutout> cut(const LabelledPhoto& labelled, Digest& digest);
  int64_t turned_photos() const { return turned_; }

 private:
  Cutout surroundings(const Picture& photo, const FaceRecord& face) const;

  const Dataset& dataset_;
  int size_;
  float reach_;  // from a square's centre, in its sides
  std::optional<int> largest_face_;
  TensorCache cache_;
  std::atomic<int64_t> turned_ = 0;
};

// One pass over the photographs, which checks them and fills the cache.
struct Survey {
  Survey(Dataset labelled, const TrainingOptions& options, const fs::path& cache);

  Dataset dataset;  // with the photographs' problems too
  Description description;
  std::vector<Digest> digests;  // of each photograph
  std::string digest;
  int64_t training_pixels = 0, largest_pixels = 0;  // of all training faces, and of one
  std::vector<Cutout> held_out;
};

}  // namespace ingot::star
