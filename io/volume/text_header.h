// What ITK's readers of NRRD and MetaImage take on trust, checked before they see the file.
#pragma once

#include <optional>

#include "io/volume/volume_formats.h"

namespace ingot::formats {

struct TextHeader {
  // The most bytes of voxels that the file can hold, unless they are spread over several.
  std::optional<uintmax_t> max_bytes = {};
  // Of an NRRD in left-anterior-superior space: how far each of its axes goes to the left.
  std::vector<double> leftward_steps = {};
};

// Refuses a header that would make them overrun a buffer, count for minutes or allocate blindly.
// With the voxels, it also refuses a gzipped NRRD that fails its checksum.
TextHeader check_text_header(const fs::path& path, ItkFormat format, Extent extent);

}  // namespace ingot::formats
