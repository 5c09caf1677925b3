// The batch over all ranks. A resumed run keeps its own, so that an epoch keeps its steps on any
// number of devices.
#pragma once

#include "models/model.h"

namespace ingot {

// Nothing without a checkpoint.
std::optional<int> stored_batch(const ModelFile* checkpoint);

// That, or else `wanted`, lowered to the cases and raised to the ranks. Says if it differs.
int run_batch(int wanted, int cases, const std::string& noun, int ranks,
              const ModelFile* checkpoint = nullptr);

}  // namespace ingot
