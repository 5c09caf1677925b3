// A wgmma kernel may be chosen only once this card has shown that it computes what the mma.sync
// kernel does. A descriptor that the card reads otherwise raises no error: it only gives wrong
// sums.
#pragma once

#include <cuda_runtime_api.h>

#include <map>

#include "kernels/cuda/plan.h"

namespace ingot::cuda::hopper {

class Admission {
 public:
  Admission(const cudaDeviceProp& card, cudaStream_t stream,
            std::function<void(const std::string&)> warn)
      : card_(card), stream_(stream), warn_(std::move(warn)) {}

  // As plan_for. The first call for each pass and pair of widths runs both kernels.
  std::optional<Plan> checked_plan_for(const kernels::Convolution& k);

 private:
  bool agrees_with_thin(const kernels::Convolution& shape) const;

  cudaDeviceProp card_;
  cudaStream_t stream_;
  std::function<void(const std::string&)> warn_;
  std::map<std::tuple<kernels::Convolution::Pass, int, int>, bool> verdicts_;
};

}  // namespace ingot::cuda::hopper
