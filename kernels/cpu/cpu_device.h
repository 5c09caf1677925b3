#pragma once

#include "kernels/core/device.h"

namespace ingot::cpu {

// The CPU device computes in float32 and is synchronous: a kernel ends before its launch returns.
std::unique_ptr<Device> open_device(const DeviceOptions& options = {});

// Returns the bytes that this process can still allocate without swapping or exceeding a limit.
size_t available_memory();

}  // namespace ingot::cpu
