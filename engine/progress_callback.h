#pragma once

#include <functional>

namespace ingot {

// Receives the fraction of the work that is done, and may throw to cancel it. It may be empty.
using ProgressCallback = std::function<void(double done)>;

}  // namespace ingot
