// Convolution plans from cuDNN.
#pragma once

#include <cudnn.h>

#include "kernels/cuda/plan.h"
#include "kernels/cuda/runtime.h"

namespace ingot::cuda {

class CudnnPlans {
 public:
  // The fallback list has general engines, for shapes that the heuristics know nothing about.
  enum class List : uint8_t { recommended, fallback };

  // Refuses a cuDNN that is known to give wrong results.
  CudnnPlans(cudaStream_t stream, bool deterministic);

  static std::string version();
  std::vector<Candidate> candidates(const kernels::Convolution& k, List list) const;

 private:
  cudaStream_t stream_;
  bool deterministic_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
};

}  // namespace ingot::cuda
