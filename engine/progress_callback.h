#pragma once

#include <functional>

namespace ingot {

// Is told what share of a long piece of work is done, and may throw to end it. It may be empty.
using ProgressCallback = std::function<void(double done)>;

}  // namespace ingot
