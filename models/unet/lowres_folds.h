// The 3d_lowres models whose held-out predictions a cascade's second stage trains on.
#pragma once

#include "io/tensors/tensor_cache.h"
#include "models/data/provenance.h"
#include "models/unet/configuration_predictor.h"

namespace ingot::unet {

class LowresFolds {
 public:
  // Opens a folder of folds.
  explicit LowresFolds(const fs::path& folder);

  const Description& description() const { return description_; }

  // Finds, for each of the run's cases, a fold that did not train on it. Refuses if there is none,
  // or if no fold held out all of the run's validation cases.
  void assign(const RunCases& cases);
  // The fold that the cascade's model carries. It predicts the run's validation cases.
  const ModelFile& carried() const { return folds_[carried_]; }
  size_t count() const { return folds_.size(); }
  size_t fold_of(const std::string& case_name) const { return fold_of_.at(case_name); }
  // Covers all that decides the predictions for this case.
  const std::string& digest_for(const std::string& case_name) const {
    return digests_[fold_of(case_name)];
  }

  // It predicts with the fold's own settings, on the run's device.
  std::unique_ptr<ConfigurationPredictor> predictor(size_t fold, const Config& of_run,
                                                    Runtime& runtime) const;

 private:
  fs::path folder_;
  std::vector<ModelFile> folds_;  // the numbered ones, and then any fold_all
  std::vector<std::string> digests_;
  Description description_;
  size_t carried_ = 0;
  std::map<std::string, size_t> fold_of_;
};

// A mask as runs of equal labels, for the cache.
TensorFile encode_runs(std::span<const int16_t> labels);
std::vector<int16_t> decode_runs(const TensorFile& file);

}  // namespace ingot::unet
