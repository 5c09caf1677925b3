// Where masks and their side files go, and what they may never replace.
#pragma once

#include "models/family.h"
#include "models/segmentation/dataset.h"

namespace ingot::segmentation {

struct MaskFiles {
  bool with_probabilities = false;  // NAME.npz and NAME.pkl beside each mask
  fs::path training_labels = {};    // the model's data.labels, which may have any name
};

fs::path mask_path(const CaseFiles& files, const fs::path& out);

// Refuses results that would replace each other, an input or a data set's files, or any file
// unasked.
void check_destinations(const std::vector<CaseFiles>& cases, const PredictionRequest& request,
                        const MaskFiles& options);

// Removes any that Ingot wrote for an earlier mask of that name.
void discard_probabilities(const fs::path& mask);

}  // namespace ingot::segmentation
