// nnU-Net's post-processing that keeps only a mask's largest components, and the like.
#pragma once

#include <span>
#include <vector>

#include "io/config/settings.h"
#include "kernels/core/portable.h"
#include "models/segmentation/labels.h"

namespace ingot::segmentation {

// Keeps the largest 26-connected component of each label above 0, or the first on a tie. Another
// component stays too if it is larger than `shares[label]` times the largest.
void keep_largest_components(std::span<uint8_t> labels, const Index3& size,
                             std::span<const double> shares);
// Uses the same `share` for every label.
void keep_largest_components(std::span<uint8_t> labels, const Index3& size, double share = 1);

// A labelled component below this fraction of the largest one is a speck: a labelling error.
constexpr double kSpeckShare = 1e-3;

// Returns, for each of `count` labels, the size of its smallest component as a fraction of its
// largest. That is 1 for a label that is absent or in one piece. Specks are ignored.
std::vector<double> smallest_components(std::span<uint8_t> labels, const Index3& size, int count);

// Sets to 1 all background that is not 6-connected to the volume's border.
void fill_holes(std::span<uint8_t> mask, const Index3& size);

// Post-processing steps, applied in order. Each merges the label values that it lists, and keeps
// only their largest component.
using ComponentSteps = std::vector<std::vector<int>>;

void keep_largest(std::span<uint16_t> mask, const Index3& size, const ComponentSteps& steps);

// Parses the setting prediction.keep_largest.
ComponentSteps largest_component_steps(const Setting& keep_largest, const LabelScheme& scheme);

// Returns the steps in the form of nnU-Net's postprocessing.json.
Json postprocessing_tree(const ComponentSteps& steps);
// Reads a postprocessing.json as a value for prediction.keep_largest. Returns nothing if the tree
// is another kind of file.
std::optional<Json> postprocessing_in(const Json& tree);

// The label values of all foreground classes.
std::vector<int> foreground_values(const LabelScheme& scheme);

}  // namespace ingot::segmentation
