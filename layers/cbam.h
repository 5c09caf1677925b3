#pragma once

#include "layers/scope.h"

namespace ingot {

constexpr int kCbamReduction = 16;

// CBAM, Woo et al.'s convolutional block attention, on 2D images: a gate for each channel, and then
// one for each pixel.
Value cbam(const Scope& scope, Value x);

}  // namespace ingot
