// From folders of scans and labels, as FLARE ships them, to cached samples of the network's size.
#pragma once

#include "io/config/settings.h"
#include "io/tensors/tensor_cache.h"
#include "models/model_file.h"
#include "models/phtrans/description.h"
#include "models/segmentation/folds.h"

namespace ingot::phtrans {

// Lists the labelled cases. `folder` has a dataset.json, or has images/ and labels/, or holds the
// images while data.labels names the labels' folder. Without a dataset.json, the scheme is
// `fallback`. If data.labels was `inherited` from a model, the folder's own labels win over it. A
// dataset.json in a subfolder, beside the images, is read only with `reads_nested`, which runs of
// format 1 turn off.
segmentation::Dataset labelled_cases(const fs::path& folder, const Config& config,
                                     const segmentation::LabelScheme& fallback,
                                     bool inherited = false, bool reads_nested = true);

// Returns the cases in data.pseudo_images that have a mask in data.pseudo_labels and no true label.
std::vector<segmentation::CaseFiles> pseudo_labelled_cases(const TrainingConfig& config,
                                                           segmentation::Dataset& labelled);

// A case, resized to the network's input size.
struct Sample {
  HostTensor image;   // float
  HostTensor labels;  // uint8
};

// `scan` has labels. A fine sample is the box around them, and a coarse one the whole scan.
Sample preprocess(const segmentation::Case& scan, const Description& description, double margin_mm);

// A case's digest, statistics and warnings. They are cached with its sample, so that a later run
// need not read the scan again.
using CaseStats = decltype(TensorFile::metadata);

// The cached samples of a run, in this order: labelled training cases, pseudo-labelled cases and
// validation cases.
class Samples {
 public:
  // Checks every case and, unless the run is only being checked, fills the cache. Throws
  // DataProblems with every problem that it finds.
  Samples(const TrainingConfig& config, const RunContext& context);

  // Any thread may call these two. `read_into` writes the image and then the labels.
  Sample get(int index) const;
  void read_into(int index, std::span<std::byte> to) const;

  const Description& description() const { return description_; }
  const RunCases& ids() const { return ids_; }

  int labelled() const { return labelled_; }
  int pseudo_labelled() const { return pseudo_labelled_; }
  int trained() const { return labelled_ + pseudo_labelled_; }
  int validation() const { return int(cases_.size()) - trained(); }
  size_t bytes_of_each() const {
    return volume(description_.architecture.size()) * (sizeof(float) + 1);
  }
  // The digest changes if any file does, or its role in the run.
  std::string digest() const;

 private:
  // Chooses the fold, and puts the cases and their `stats` in the order above.
  void choose_cases(const TrainingConfig& config, const RunContext& context,
                    std::vector<CaseStats>& stats);
  void describe_grids(const Config& config, const RunContext& context, const Split& fold);
  Digest key_of(const segmentation::CaseFiles& files) const;
  segmentation::Case read(int index) const;
  CacheKey entry_of(int index) const;
  TensorFile prepare(int index) const;

  segmentation::Dataset dataset_;
  Description description_;
  segmentation::ReadOptions options_{};
  double margin_mm_;
  mutable TensorCache cache_;
  std::vector<segmentation::CaseFiles> cases_;
  std::vector<Digest> keys_;
  RunCases ids_;
  int labelled_ = 0, pseudo_labelled_ = 0;
};

// Returns an epoch's `count` samples in shuffled order: each labelled case once, and random
// pseudo-labelled cases for the rest. If there are none of those, the labelled cases repeat.
std::vector<int> epoch_samples(int count, int labelled, int pseudo_labelled, uint64_t seed,
                               int64_t epoch);

}  // namespace ingot::phtrans
