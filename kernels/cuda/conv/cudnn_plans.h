// Convolution plans from cuDNN.
#pragma once

#include <cudnn.h>

#include "kernels/cuda/conv/cudnn_errata.h"
#include "kernels/cuda/conv/plan.h"
#include "kernels/cuda/runtime.h"

namespace ingot::cuda {

class CudnnPlans {
 public:
  // The fallback list has general engines, for shapes that the heuristics know nothing about.
  enum class List : uint8_t { recommended, fallback };

  // Refuses a cuDNN that is known to give wrong results.
  CudnnPlans(cudaStream_t stream, const Platform& platform, bool deterministic);

  // A shape that is not `tuned` is one of many, and gets no engine that compiles at run time.
  std::vector<Candidate> candidates(const kernels::Convolution& k, List list, bool tuned) const;

 private:
  cudaStream_t stream_;
  Platform platform_;
  bool deterministic_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
};

}  // namespace ingot::cuda
