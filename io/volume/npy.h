// NumPy's .npy files.
#pragma once

#include "io/files.h"
#include "kernels/core/portable.h"

namespace ingot {

// Gives 0 or 1 for each element, in row-major order. The array may hold booleans, integers or
// floats. Refuses any other value, and any other size but for leading axes of 1.
std::vector<uint8_t> read_npy_mask(const fs::path& path, const Index3& size);

}  // namespace ingot
