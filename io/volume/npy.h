// NumPy's .npy files.
#pragma once

#include "io/files.h"
#include "kernels/core/portable.h"

namespace ingot {

// Returns a row-major mask from an array of booleans, integers or floats. Refuses values other than
// 0 and 1, and any shape but `size`, ignoring leading axes of length 1.
std::vector<uint8_t> read_npy_mask(const fs::path& path, const Index3& size);

}  // namespace ingot
