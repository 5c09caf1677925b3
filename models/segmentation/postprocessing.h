// Connected components of a mask, and nnU-Net's post-processing that keeps only the largest.
#pragma once

#include <span>
#include <vector>

#include "io/config/settings.h"
#include "kernels/core/portable.h"
#include "models/segmentation/labels.h"

namespace ingot::segmentation {

// Of each label above 0, where voxels join across faces, edges and corners. The first on a tie.
// Others stay too if they have more than `shares[label]` of its voxels.
void keep_largest_components(std::span<uint8_t> labels, const Index3& size,
                             std::span<const double> shares);
// With one share for all labels.
void keep_largest_components(std::span<uint8_t> labels, const Index3& size, double share = 1);

// A labelled component with under this share of the largest one's voxels is a speck: a labelling
// error.
constexpr double kSpeckShare = 1e-3;

// By label, the voxels of its smallest component as a share of its largest's: 1 if it is in one
// piece or absent. Specks do not count.
std::vector<double> smallest_components(std::span<uint8_t> labels, const Index3& size, int count);

// Sets to 1 the background that no path across faces joins to the volume's border.
void fill_holes(std::span<uint8_t> mask, const Index3& size);

// Applied in order. Each lists the label values that count as one shape.
using ComponentSteps = std::vector<std::vector<int>>;

void keep_largest(std::span<uint16_t> mask, const Index3& size, const ComponentSteps& steps);

// The setting prediction.keep_largest.
ComponentSteps largest_component_steps(const Setting& keep_largest, const LabelScheme& scheme);

// To and from nnU-Net's postprocessing.json. The second gives that setting's value, or nothing if
// the tree is another file's.
Json postprocessing_tree(const ComponentSteps& steps);
std::optional<Json> postprocessing_in(const Json& tree);

// The label values of all foreground classes.
std::vector<int> foreground_values(const LabelScheme& scheme);

}  // namespace ingot::segmentation
