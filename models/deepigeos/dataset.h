// Labelled data in nnU-Net's layout or in BraTS's, which has a folder for each case.
#pragma once

#include "engine/distributed/process_group.h"
#include "io/tensors/tensor_cache.h"
#include "models/deepigeos/config.h"
#include "models/deepigeos/preprocess.h"
#include "models/segmentation/folds.h"

namespace ingot::deepigeos {

// Whether the folder has volume files directly in it.
bool holds_volumes(const fs::path& folder);
// Whether the folder is a BraTS case: several volumes, each a different modality or the mask.
bool is_brats_case(const fs::path& folder);
// Returns the folders with volumes in `folder` or in its groups, such as HGG/. Returns none unless
// at least one of them holds a BraTS file.
std::vector<fs::path> brats_cases_in(const fs::path& folder);

// Returns the case's file of this modality, or its mask for "seg". Refuses unless there is exactly
// one.
fs::path brats_file(const fs::path& case_folder, const std::string& kind);

// Lists the cases, with `modality` as their only channel. Opens no volume.
segmentation::Dataset open_brats(const fs::path& folder, const std::string& modality);

// Fold 0 is upstream's split: Python's shuffle with seed 1111, with the last fifth for validation.
// Each later fold validates on the fifth before.
std::vector<Split> upstream_folds(const std::vector<std::string>& sorted_names);

// A labelled data set in either layout, and the one channel of it that the networks read.
struct LabelledData {
  LabelledData(const Config& config, const fs::path& folder, const std::string& default_channel);

  // Reads a case with only that channel and with binary labels.
  segmentation::Case read(const segmentation::CaseFiles& files) const;
  const fs::path& image_of(const segmentation::CaseFiles& files) const;

  segmentation::Dataset dataset;
  segmentation::SplitMaker default_folds;
  segmentation::ReadOptions options{};
  int channel = 0;
  bool began_in_format_1 = false;  // such a run validates on uncropped volumes
};

// The metadata of a case on the network's grid. Its voxels stay in the cache.
struct PreparedCase {
  int source;  // its index in the data set
  bool validation;
  NetworkGrid grid;
  segmentation::Case scan;  // without voxels; its grids place the saved masks
  float min_intensity;
  Digest key;  // the cache key: a digest of its voxels
};

// Reads each case once, which finds every problem and fills the cache.
class TrainingData {
 public:
  // `check_size` may refuse a case before it is resampled. Any thread may call it.
  TrainingData(LabelledData labelled, const TrainingConfig& config, const RunContext& context,
               double spacing, const std::function<void(const Index3&)>& check_size);

  const segmentation::CaseFiles& files_of(const PreparedCase& one) const {
    return data.dataset.cases[one.source];
  }
  // Writes the case's image and then its labels.
  void read_into(const PreparedCase& one, std::span<std::byte> to) const;

  LabelledData data;
  Split split;
  RunCases ids;
  std::vector<PreparedCase> cases;  // the training cases, and then the validation cases
  int training_cases = 0;
  std::string digest;

 private:
  using Entry = std::pair<PreparedCase, Sample>;
  std::vector<Entry> prepare(int source,
                             const std::function<void(const Index3&)>& check_size) const;

  // Gives each case its side of the split, and drops those that have none.
  void assign_sides();

  double spacing_;
  mutable TensorCache cache_;
};

// Returns the P-Net that an R-Net builds on: pnet.model, or else the run beside this one that is
// named pnet.name.
ModelFile find_pnet(const TrainingConfig& config, const RunContext& context);

}  // namespace ingot::deepigeos
