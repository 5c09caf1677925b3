// Classes that lie on one side of the patient, which a mirror would move to the other.
#pragma once

#include "models/segmentation/labels.h"

namespace ingot::segmentation {

// Whether a class's name says left or right, as "left kidney", "Parotid_R" and "LV" do. A false
// alarm only turns off one mirror, so a doubtful name counts.
bool names_a_side(const std::string& name);

// The names of the classes that have a side, less any whose labels are all `listed` in mirror
// pairs.
std::vector<std::string> sided_classes(const LabelScheme& scheme,
                                       const std::vector<bool>& listed = {});

}  // namespace ingot::segmentation
