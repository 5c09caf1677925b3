// Which cases train, and which are held out.
#pragma once

#include <optional>

#include "models/segmentation/dataset.h"

namespace ingot::segmentation {

struct Fold {
  std::vector<std::string> training;
  std::vector<std::string> validation;
};

// scikit-learn's KFold(5, shuffle=True, random_state=12345), which nnU-Net uses. With fewer than
// five names, each is a fold.
std::vector<Fold> default_folds(const std::vector<std::string>& sorted_names);

// From splits_final.json in the data folder, if it is there. With no index, every case is in both.
Fold choose_fold(const Dataset& dataset, std::optional<int> index);

}  // namespace ingot::segmentation
