#pragma once

#include "kernels/core/device.h"

namespace ingot::cpu {

// Computes in float32, and finishes each kernel before its launch returns.
std::unique_ptr<Device> open_device(const DeviceOptions& options = {});

// What the host can still allocate without swapping.
size_t available_memory();

}  // namespace ingot::cpu
