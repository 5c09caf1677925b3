#pragma once

#include "layers/scope.h"

namespace ingot {

constexpr int kCbamReduction = 16;

// Woo et al.'s convolutional block attention, on pictures: a gate for each channel, and then one
// for each pixel.
Value cbam(const Scope& scope, Value x);

}  // namespace ingot
