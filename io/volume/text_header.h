// Validates NRRD and MetaImage headers before ITK, whose readers trust them, sees the file.
#pragma once

#include <optional>

#include "io/volume/volume_formats.h"

namespace ingot::formats {

struct TextHeader {
  // An upper bound on the voxel bytes in the file. Unset if they are spread over several files.
  std::optional<uintmax_t> max_bytes = {};
  // For an NRRD in left-anterior-superior space, the leftward component of each axis.
  std::vector<double> leftward_steps = {};
  std::vector<Segment> segments = {};
  std::vector<fs::path> data_files = {};  // if the voxels are not in the header's own file
};

// Refuses a header that would make ITK overrun a buffer, loop for minutes or allocate without
// bound. With Extent::everything, it also refuses a gzipped NRRD that fails its checksum.
TextHeader check_text_header(const fs::path& path, ItkFormat format, Extent extent);

}  // namespace ingot::formats
