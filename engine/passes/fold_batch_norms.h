#pragma once

#include "engine/parameters.h"

namespace ingot {

// For weights that will not change again, which `store` already holds. A batch norm that uses its
// running statistics becomes part of the convolution before it or, where there is none, keeps
// statistics that are worked out once.
Graph fold_batch_norms(const Graph& graph, const ParameterStore& store);

}  // namespace ingot
