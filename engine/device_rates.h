// Timing, and the rates that bound how fast a kernel can be.
#pragma once

#include <algorithm>
#include <vector>

#include "kernels/core/device.h"
#include "kernels/core/dtype.h"

namespace ingot {

// The seconds of each run, shortest first. All are enqueued before any is waited for.
std::vector<double> time_runs(Device& device, const std::function<void()>& run, int count);

struct DeviceRates {
  double bytes_per_second;       // read plus written, in a copy far larger than the caches
  double operations_per_second;  // in a wide convolution

  double floor_seconds(double bytes, double operations) const {
    return std::max(bytes / bytes_per_second, operations / operations_per_second);
  }
};

DeviceRates measure_rates(Device& device, DType dtype);

}  // namespace ingot
