// Times work on a device, and measures the peak rates for a roofline estimate.
#pragma once

#include <algorithm>
#include <vector>

#include "kernels/core/device.h"
#include "kernels/core/dtype.h"

namespace ingot {

// Returns the seconds of each run, shortest first. Enqueues all runs before waiting for any.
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
