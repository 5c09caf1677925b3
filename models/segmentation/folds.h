// Cross-validation folds: nnU-Net's default ones, or those of a splits file.
#pragma once

#include "models/segmentation/dataset.h"
#include "models/segmentation/patient_rule.h"

namespace ingot::segmentation {

// Returns each case's name, and its patient as the setting data.patient finds it. It reads no
// voxels, so the digests are left for the caller.
std::vector<CaseId> ids_of(std::span<const CaseFiles> cases, const PatientRule& rule);

// scikit-learn's KFold(5, shuffle=True, random_state=12345), which nnU-Net uses. With fewer than
// five names, each is a fold.
std::vector<Split> default_folds(const std::vector<std::string>& sorted_names);

using SplitMaker = std::vector<Split> (*)(const std::vector<std::string>& sorted_names);

// Returns a fold from the splits file if there is one, and refuses it if it leaks. Otherwise
// `make_folds` makes the folds, in which copies and each patient's cases stay together. With no
// index, nothing is held out. `ids` are those of the data set's cases. They are empty for a run
// that keeps its unchecked split.
Split choose_fold(const Dataset& dataset, std::optional<int> index, std::span<const CaseId> ids,
                  SplitMaker make_folds = default_folds);

RunCases run_cases(std::span<const CaseId> ids, const Split& split);

// Resolves a case name as people type or paste it: in another letter case, or with a folder, a file
// ending or a channel number.
class CaseNames {
 public:
  explicit CaseNames(const std::vector<std::string>& names);

  // Returns `listed` unchanged if it matches no case.
  std::string meant_by(const std::string& listed) const;

 private:
  std::map<std::string, std::vector<std::string>> by_lowercase_;
};

}  // namespace ingot::segmentation
