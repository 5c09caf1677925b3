// Chooses how to compute each shape of convolution: by timing the candidates, or, for a
// deterministic run or a changing size, by taking the first that works.
#pragma once

#include <map>
#include <set>

#include "kernels/cuda/cublas_plans.h"
#include "kernels/cuda/cudnn_plans.h"
#include "kernels/cuda/hopper/admission.h"
#include "kernels/cuda/plan_cache.h"

namespace ingot::cuda {

class ConvolutionPlanner {
 public:
  ConvolutionPlanner(cudaStream_t stream, const cudaDeviceProp& card, const DeviceOptions& options);

  Launch prepare(const kernels::Convolution& k, bool tuned);

 private:
  struct Choice {
    std::string name;
    Plan plan;
  };
  struct Problem {
    kernels::Convolution k;
    std::string shape;
    bool tuned;
    bool timed;
  };

  using Remainder = std::vector<kernels::Kernel> (*)(const kernels::Convolution&);

  Choice choose(const Problem& problem);
  std::vector<Choice> own_plans(const Problem& problem);
  std::vector<Candidate> library_candidates(const Problem& problem, CudnnPlans::List list);
  Plan with_remainder(const Plan& sums, const Problem& problem, Remainder remainder);
  std::optional<Choice> choose_among(std::vector<Candidate> candidates, const Problem& problem);
  std::optional<double> trial(const Plan& plan, const kernels::Convolution& k, bool timed);

  cudaStream_t stream_;
  cudaDeviceProp card_;
  DeviceOptions options_;
  CudnnPlans cudnn_;
  CublasPlans cublas_;
  hopper::Admission hopper_;
  PlanCache cache_;
  std::map<std::pair<std::string, bool>, Choice> chosen_;  // by shape, and whether it was tuned
  std::set<std::string> tried_untuned_;  // plans, each with its shape less the size
  bool lacked_memory_ = false;           // in a trial for the present choice
};

}  // namespace ingot::cuda
