// DLA-34 (Yu et al., "Deep layer aggregation", 2018), and the neck that brings it back up.
#pragma once

#include "layers/blocks.h"

namespace ingot::monouni {

// At strides of 4, 8, 16 and 32.
using Levels = std::array<Value, 4>;

// `norm` says only how the batch norms take their statistics.
Levels dla34(const Scope& scope, Value image, const std::array<int, 6>& channels,
             const BatchNormOptions& norm);
Value dla_up(const Scope& scope, const Levels& levels, const BatchNormOptions& norm);

}  // namespace ingot::monouni
