// The names and colours of a mask's values: in the header of 3D Slicer's .seg.nrrd, and in
// ITK-SNAP's label descriptions.
#pragma once

#include <map>

#include "io/volume/volume.h"

namespace ingot {

constexpr std::string_view kSlicerEnding = ".seg.nrrd";

// Both take or return the key-value pairs of an NRRD header.
std::vector<Segment> segments_in(const std::map<std::string, std::string>& fields);
std::map<std::string, std::string> segment_fields(std::span<const Segment> segments,
                                                  const Index3& size);

std::string to_label_descriptions(std::span<const Segment> segments);

}  // namespace ingot
