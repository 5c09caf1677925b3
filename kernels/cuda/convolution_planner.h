// Chooses how to compute each shape of convolution: by timing the candidates, or, for a
// deterministic run, by taking the first that works.
#pragma once

#include <map>

#include "kernels/cuda/cublas_plans.h"
#include "kernels/cuda/cudnn_plans.h"
#include "kernels/cuda/plan_cache.h"

namespace ingot::cuda {

class ConvolutionPlanner {
 public:
  ConvolutionPlanner(cudaStream_t stream, const std::string& card, const DeviceOptions& options);

  Launch prepare(const kernels::Convolution& k);

 private:
  struct Choice {
    std::string name;
    Plan plan;
  };

  Choice choose(const kernels::Convolution& k, const std::string& shape) const;
  std::optional<Choice> choose_among(std::vector<Candidate> candidates,
                                     const kernels::Convolution& k, const std::string& shape) const;
  std::optional<double> trial(const Plan& plan, const kernels::Convolution& k, bool timed) const;

  cudaStream_t stream_;
  DeviceOptions options_;
  CudnnPlans cudnn_;
  CublasPlans cublas_;
  PlanCache cache_;
  std::map<std::string, Choice> chosen_;
};

}  // namespace ingot::cuda
