// Runs a network that takes one patch over a volume of any size.
#pragma once

#include <functional>

#include "engine/host_tensor.h"

namespace ingot::segmentation {

// Evenly spread, and at most `step` patches apart. The axis is at least one patch long.
std::vector<int> window_starts(int size, int patch, double step);

// From float [1, channels, patch] to float [1, outputs, patch].
using WindowNetwork = std::function<HostTensor(const HostTensor&)>;

// From [channels, d, h, w] to [outputs, d, h, w]. Overlapping windows are blended in float32, with
// weights that fall off as a Gaussian from each one's centre.
HostTensor blend_windows(const HostTensor& image, const Index3& patch, double step, int outputs,
                         const WindowNetwork& network);

}  // namespace ingot::segmentation
