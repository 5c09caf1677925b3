// A U-Net whose deeper stages run convolutions and Swin blocks side by side.
#pragma once

#include "layers/scope.h"
#include "models/phtrans/architecture.h"

namespace ingot::phtrans {

// The logits of each head, from full size down. Only with a `key` is anything dropped.
std::vector<Value> network(const Scope& scope, Value image, const Architecture& architecture,
                           int classes, Value key = {});

// Upstream's loader wants some derived tensors beside the parameters.
NamedTensors with_buffers(NamedTensors weights, const Architecture& architecture);
NamedTensors without_buffers(NamedTensors weights);

}  // namespace ingot::phtrans
