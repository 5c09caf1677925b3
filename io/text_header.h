// What ITK's readers of NRRD and MetaImage take on trust, checked before they see the file.
#pragma once

#include <optional>

#include "io/volume_formats.h"

namespace ingot::formats {

// Refuses a header that would make them overrun a buffer, count for minutes or allocate blindly.
// Gives the most bytes of voxels that the file can hold, unless they are spread over several.
std::optional<uintmax_t> check_text_header(const fs::path& path, ItkFormat format);

}  // namespace ingot::formats
