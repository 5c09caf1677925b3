// A pointwise convolution is a matrix product, so cuBLASLt offers plans for it too.
#pragma once

#include <cublasLt.h>

#include "kernels/cuda/conv/plan.h"
#include "kernels/cuda/runtime.h"

namespace ingot::cuda {

class CublasPlans {
 public:
  CublasPlans(cudaStream_t stream, size_t workspace_limit);

  // Returns nothing unless the convolution is pointwise. Every candidate is deterministic.
  std::vector<Candidate> candidates(const kernels::Convolution& shape) const;

 private:
  cudaStream_t stream_;
  size_t workspace_limit_;
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
};

}  // namespace ingot::cuda
