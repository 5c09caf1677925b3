// From folders of scans and labels, as FLARE ships them, to cached samples of the network's size.
#pragma once

#include "io/config/settings.h"
#include "io/tensors/tensor_cache.h"
#include "models/model_file.h"
#include "models/phtrans/description.h"
#include "models/segmentation/dataset.h"

namespace ingot::phtrans {

// `folder` has a dataset.json, or images/ and labels/, or is the images' own beside `data.labels`.
// Where no dataset.json declares the labels, they are `usual`. A `data.labels` that only
// a model has `inherited` gives way to the folder's own. A dataset.json further down, beside the
// images that were found, is read unless `reads_nested` is false, as it is for runs of format 1.
segmentation::Dataset labelled_cases(const fs::path& folder, const Config& config,
                                     const segmentation::LabelScheme& usual, bool inherited = false,
                                     bool reads_nested = true);

// Those of `data.pseudo_images` that have a mask in `data.pseudo_labels`, and are not labelled.
std::vector<segmentation::CaseFiles> pseudo_labelled_cases(const TrainingConfig& config,
                                                           segmentation::Dataset& labelled);

// Each case as one volume of the network's size, made once and cached.
struct Sample {
  HostTensor image;   // float
  HostTensor labels;  // bytes
};

// `scan` has labels. A fine sample is the box around them, and a coarse one the whole scan.
Sample preprocess(const segmentation::Case& scan, const Description& description, double margin_mm);

// The labelled cases that train, then the pseudo-labelled ones, and then those that are held out.
class Samples {
 public:
  // One pass over the cases, which checks them and fills the cache. With no cache it only checks.
  // Throws DataProblems with all that it finds.
  Samples(const TrainingConfig& config, const RunContext& context);

  // Any thread may call these. The second writes the image and then the labels.
  Sample get(int index) const;
  void read_into(int index, std::span<std::byte> to) const;

  const Description& description() const { return description_; }

  int labelled() const { return labelled_; }
  int pseudo_labelled() const { return pseudo_labelled_; }
  int trained() const { return labelled_ + pseudo_labelled_; }
  int validation() const { return int(cases_.size()) - trained(); }
  size_t bytes_of_each() const {
    return volume(description_.architecture.size()) * (sizeof(float) + 1);
  }
  // Changes if any file, or its part in the run, does.
  std::string digest() const;

 private:
  void list_cases(const TrainingConfig& config);
  void describe_grids(const Config& config, const RunContext& context);
  Digest key_of(const segmentation::CaseFiles& files) const;
  segmentation::Case read(int index) const;
  CacheKey entry_of(int index) const;
  TensorFile prepare(int index) const;

  segmentation::Dataset dataset_;
  Description description_;
  segmentation::ReadOptions rules_{};
  double margin_mm_;
  mutable TensorCache cache_;
  std::vector<segmentation::CaseFiles> cases_;
  std::vector<Digest> keys_;
  int labelled_ = 0, pseudo_labelled_ = 0;
};

// Each labelled case once, and the rest drawn from the pseudo-labelled ones, in a shuffled order.
// With none of those, the labelled cases take turns.
std::vector<int> epoch_samples(int count, int labelled, int pseudo_labelled, uint64_t seed,
                               int64_t epoch);

}  // namespace ingot::phtrans
