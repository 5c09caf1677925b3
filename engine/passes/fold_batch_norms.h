#pragma once

#include "engine/parameters.h"

namespace ingot {

// Folds each inference-mode batch norm into the convolution before it, or precomputes its
// statistics where there is none. `store` must already hold the final weights.
Graph fold_batch_norms(const Graph& graph, const ParameterStore& store);

}  // namespace ingot
