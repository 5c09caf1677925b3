// The organs of the FLARE22 challenge.
#pragma once

#include "models/segmentation/labels.h"

namespace ingot::segmentation {

struct Organ {
  std::array<std::string_view, 3> names;
  double tolerance_mm;
  bool is_tube = false;  // it runs on past the slices that are labelled
};

// Any other name gets the smallest tolerance.
const Organ& organ_named(const std::string& name);

constexpr int kFlareClasses = 14;  // with the background
// With that many classes, its organs. With any other count, classes that are only numbered.
LabelScheme flare_scheme(int classes);

}  // namespace ingot::segmentation
