// Which cases train, and which are held out.
#pragma once

#include <optional>

#include "io/config/settings.h"
#include "models/segmentation/dataset.h"

namespace ingot::segmentation {

struct Fold {
  std::vector<std::string> training;
  std::vector<std::string> validation;
};

// scikit-learn's KFold(5, shuffle=True, random_state=12345), which nnU-Net uses. With fewer than
// five names, each is a fold.
std::vector<Fold> default_folds(const std::vector<std::string>& sorted_names);

using FoldMaker = std::vector<Fold> (*)(const std::vector<std::string>& sorted_names);

// The setting `fold`. Nothing for all.
std::optional<int> fold_index(const Settings& settings);

// From splits_final.json in the data folder, if it is there. With no index, every case is in both.
Fold choose_fold(const Dataset& dataset, std::optional<int> index,
                 FoldMaker make_folds = default_folds);

}  // namespace ingot::segmentation
