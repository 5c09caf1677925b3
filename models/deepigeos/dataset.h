// Labelled data in nnU-Net's layout or in BraTS's, which has a folder for each case.
#pragma once

#include "engine/distributed/process_group.h"
#include "io/tensors/tensor_cache.h"
#include "models/deepigeos/config.h"
#include "models/deepigeos/preprocess.h"
#include "models/segmentation/dataset.h"

namespace ingot::deepigeos {

// BraTS's layout: a folder for each case, with a file for each modality and one for the mask.
bool holds_volumes(const fs::path& folder);
// Whether it is a folder of several volumes, each of another kind.
bool is_brats_case(const fs::path& folder);
// The folders with volumes in `folder`, or in its groups such as HGG/, if any holds a BraTS file.
std::vector<fs::path> brats_cases_in(const fs::path& folder);

// The file in a case's folder that ends in this modality, or in "seg". Refuses none, and several.
fs::path brats_file(const fs::path& case_folder, const std::string& kind);

// With that one modality as its channel. Opens no volume.
segmentation::Dataset open_brats(const fs::path& folder, const std::string& modality);

// Upstream's split as fold 0: Python's shuffle with the seed 1111, with the last fifth held out.
// Each later fold holds out the fifth before.
std::vector<Split> upstream_folds(const std::vector<std::string>& sorted_names);

// A labelled data set in either layout, and the one channel of it that the networks read.
struct LabelledData {
  LabelledData(const Config& config, const fs::path& folder, const std::string& usual_channel);

  // With that channel alone, and its labels merged. Shows its warnings.
  segmentation::Case read(const segmentation::CaseFiles& files) const;
  const fs::path& image_of(const segmentation::CaseFiles& files) const;

  segmentation::Dataset dataset;
  segmentation::SplitMaker default_folds;
  segmentation::ReadOptions rules{};
  int channel = 0;
  bool began_in_format_1 = false;  // the run then validates on whole volumes, as it did before
};

// What the run keeps of a case on the network's grid. Its voxels stay in the cache.
struct PreparedCase {
  int source;  // its index in the data set
  bool validation;
  NetworkGrid grid;
  segmentation::Case scan;  // only its grids, to put a mask back on
  float darkest;
  Digest key;  // of its voxels
};

// Reads each case once, which finds every problem and fills the cache.
class TrainingData {
 public:
  // `admit` may refuse a case by its size before it is resampled, and is called on any thread.
  TrainingData(LabelledData labelled, const TrainingConfig& config, const RunContext& context,
               double spacing, const std::function<void(const Index3&)>& admit);

  const segmentation::CaseFiles& files_of(const PreparedCase& one) const {
    return data.dataset.cases[one.source];
  }
  // Writes the case's image and then its labels.
  void read_into(const PreparedCase& one, std::span<std::byte> to) const;

  LabelledData data;
  Split split;
  std::vector<PreparedCase> cases;  // those that train, and then those that validate
  int training_cases = 0;
  std::string digest;

 private:
  using Use = std::pair<PreparedCase, Sample>;
  std::vector<Use> prepare(int source, const std::function<void(const Index3&)>& admit) const;

  double spacing_;
  mutable TensorCache cache_;
};

// Returns the P-Net that an R-Net builds on: pnet.model, or else the run beside this one that is
// named pnet.name.
ModelFile find_pnet(const TrainingConfig& config, const RunContext& context);

}  // namespace ingot::deepigeos
