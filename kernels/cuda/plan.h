// The ways to compute one convolution, whichever library they come from.
#pragma once

#include <optional>
#include <vector>

#include "kernels/convolution.h"
#include "kernels/device.h"

namespace ingot::cuda {

// Serves every convolution of one shape: `bind` supplies the addresses.
struct Plan {
  size_t workspace_bytes;
  std::function<std::function<void(std::byte* workspace)>(const kernels::Convolution&)> bind;
};

// Listing candidates is quick. Building one can be slow, and can fail.
struct Candidate {
  std::string name;  // the same from run to run, on one card with one version of the library
  std::function<std::optional<Plan>()> build;
};

}  // namespace ingot::cuda
