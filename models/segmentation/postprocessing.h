// nnU-Net's post-processing: keeping only the largest connected component of some labels.
#pragma once

#include "io/config/settings.h"
#include "models/segmentation/labels.h"

namespace ingot::segmentation {

// Applied in order. Each lists the label values that count as one shape.
using ComponentSteps = std::vector<std::vector<int>>;

void keep_largest(std::span<uint16_t> mask, const Index3& size, const ComponentSteps& steps);

// The setting prediction.keep_largest.
ComponentSteps largest_component_steps(const Settings& settings, const LabelScheme& scheme);

// To and from nnU-Net's postprocessing.json. The second gives that setting's value, or nothing if
// the tree is another file's.
Json postprocessing_tree(const ComponentSteps& steps);
std::optional<Json> postprocessing_in(const Json& tree);

// The label values of all foreground classes.
std::vector<int> foreground_values(const LabelScheme& scheme);

}  // namespace ingot::segmentation
