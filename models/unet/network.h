// nnU-Net's PlainConvUNet.
#pragma once

#include "layers/scope.h"
#include "models/unet/plan.h"

namespace ingot::unet {

// Returns the logits of each decoder stage, from full size down.
std::vector<Value> network(const Scope& scope, Value image, std::span<const Stage> stages,
                           int outputs);

}  // namespace ingot::unet
