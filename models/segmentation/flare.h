// The organs of the FLARE22 challenge, and its rules for scoring a class.
#pragma once

#include "io/settings.h"
#include "io/volume.h"
#include "models/segmentation/labels.h"

namespace ingot::segmentation {

// With 14 classes, its organs. With any other count, classes that are only numbered.
LabelScheme flare_scheme(int classes);

// The setting `metric.tolerance_mm`. Nothing for auto, which is by organ.
std::optional<double> surface_tolerance(const Settings& settings);

struct FlareScores {
  double dice;
  double nsd;
  double hd95;  // NaN if either mask is empty
};

// One for each foreground output.
std::vector<FlareScores> flare_scores(std::span<const int16_t> labelled,
                                      std::span<const int16_t> predicted, const Geometry& grid,
                                      const LabelScheme& scheme, std::optional<double> tolerance);

}  // namespace ingot::segmentation
