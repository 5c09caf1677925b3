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

  // Throws if the loaded cuDNN version is known to give wrong results.
  CudnnPlans(cudaStream_t stream, const Platform& platform, bool deterministic);

  // An untuned shape is one of very many, so engines that compile at run time are left out.
  std::vector<Candidate> candidates(const kernels::Convolution& k, List list, bool tuned) const;

 private:
  cudaStream_t stream_;
  Platform platform_;
  bool deterministic_;
  Owned<cudnnHandle_t, cudnnDestroy> handle_;
};

}  // namespace ingot::cuda
