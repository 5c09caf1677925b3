#pragma once

#include "kernels/core/device.h"

namespace ingot::cpu {

struct Microkernels;

// The CPU device computes in float32 and is synchronous: a kernel ends before its launch returns.
std::unique_ptr<Device> open_device(const DeviceOptions& options = {});
// Tests use this to run microkernels that the processor would not pick.
std::unique_ptr<Device> open_device(int threads, const Microkernels& simd);

// Returns the bytes that this process can still allocate without swapping or exceeding a limit.
size_t available_memory();

}  // namespace ingot::cpu
