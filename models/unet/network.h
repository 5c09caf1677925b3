// nnU-Net's PlainConvUNet and ResidualEncoderUNet, in 2D and 3D.
#pragma once

#include "layers/scope.h"
#include "models/unet/plan.h"

namespace ingot::unet {

// Returns the logits of each decoder stage, from full size down.
std::vector<Value> network(const Scope& scope, Value image, const Plan& plan, int outputs);

}  // namespace ingot::unet
