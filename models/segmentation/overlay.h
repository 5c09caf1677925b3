// Pictures of a mask on its scan.
#pragma once

#include "io/report/report.h"
#include "io/volume/volume.h"

namespace ingot::segmentation {

// The slice with the most labelled or predicted voxels, drawn once with each mask, with square
// pixels and the way up that radiologists expect. A mask holds 0, or 1 + an index for
// `class_colour`.
Figure overlay(const std::string& caption, const Volume& image, std::span<const int16_t> reference,
               std::span<const int16_t> prediction);

}  // namespace ingot::segmentation
