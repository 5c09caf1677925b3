// The FLARE22 challenge's rules for scoring a class.
#pragma once

#include "io/config/settings.h"
#include "io/volume/volume.h"
#include "models/segmentation/flare_organs.h"

namespace ingot::segmentation {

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
