// Classes that lie on one side of the patient, which a mirror would move to the other.
#pragma once

#include "models/segmentation/labels.h"

namespace ingot::segmentation {

// As in "left kidney", "Parotid_R", "LV" or "rechte Niere". A false alarm only costs one mirror, so
// a doubtful name counts.
bool names_a_side(const std::string& name);

// The names of those that have one, less any whose labels are all `listed`.
std::vector<std::string> sided_classes(const LabelScheme& scheme,
                                       const std::vector<bool>& listed = {});

}  // namespace ingot::segmentation
