// BraTS's layout: a folder for each case, with a file for each modality and one for the mask.
#pragma once

#include "models/deepigeos/channels.h"
#include "models/segmentation/folds.h"

namespace ingot::deepigeos {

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
std::vector<segmentation::Fold> upstream_folds(const std::vector<std::string>& sorted_names);

}  // namespace ingot::deepigeos
