// Matches the names of 3D Slicer's segments with those of a data set's classes.
#pragma once

#include "io/volume/volume.h"
#include "models/segmentation/labels.h"

namespace ingot::segmentation {

// Refuses a segment whose name is not that of the class with its value. Spelling and the order of
// words may differ, and a name such as Segment_1 on either side fits any.
void check_segment_name(const Segment& segment, const LabelScheme& scheme);

// Returns the value that each segment stands for. Each layer numbers its own segments, so the names
// decide.
std::vector<int> values_of_layered(std::span<const Segment> segments, const LabelScheme& scheme);

// Names and colours each value that a model's masks may hold.
std::vector<Segment> segments_of(const LabelScheme& scheme);

}  // namespace ingot::segmentation
