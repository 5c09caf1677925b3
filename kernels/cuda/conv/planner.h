// Chooses a plan for each convolution shape. Every candidate is first checked in a trial. The
// fastest valid one wins, or the first valid one for a deterministic run or an untuned shape.
#pragma once

#include <set>

#include "kernels/cuda/conv/cublas_plans.h"
#include "kernels/cuda/conv/cudnn_plans.h"
#include "kernels/cuda/conv/plan_cache.h"
#include "kernels/cuda/conv/rejections.h"
#include "kernels/cuda/conv/trial/trial.h"

namespace ingot::cuda {

Platform platform_of(const cudaDeviceProp& card);

class ConvolutionPlanner {
 public:
  ConvolutionPlanner(cudaStream_t stream, const cudaDeviceProp& card, const DeviceOptions& options);
  ConvolutionPlanner(const ConvolutionPlanner&) = delete;  // its launches refer to it
  ConvolutionPlanner& operator=(const ConvolutionPlanner&) = delete;

  bool has_own_kernel(const kernels::Convolution& k) const;
  Launch prepare(const kernels::Convolution& k, const PrepareOptions& options);

 private:
  struct Problem {
    kernels::Convolution k;
    std::string shape;
    bool tuned;  // false if the shape is one of too many to time
    std::span<std::byte> scratch;

    std::string key() const { return tuned ? shape : shape + "-untuned"; }
  };
  struct Choice {
    std::string name;
    Plan plan;
  };
  // The state of one search for a plan.
  struct Search {
    const Problem& problem;
    trial::Trial trial;
    Rejections rejections = {};
  };

  bool is_timed(const Problem& problem) const { return problem.tuned && !options_.deterministic; }
  Choice choose(const Problem& problem);
  std::vector<Candidate> own_candidates(const kernels::Convolution& k);
  std::vector<Candidate> library_candidates(const Problem& problem, CudnnPlans::List list) const;
  std::optional<Choice> first_valid(std::span<const Candidate> candidates, Search& search);
  std::optional<Choice> fastest_valid(std::vector<Candidate> candidates, Search& search);
  // If the candidate passes, returns its plan and a function that reruns it on the trial's data.
  std::optional<std::pair<Choice, std::function<void()>>> run_trial(const Candidate& candidate,
                                                                    Search& search);
  Launch launch_of(const Choice& choice, const kernels::Convolution& k, const Problem& problem);
  Plan rebuilt_on_demand(const Choice& choice, const Problem& problem);
  bool is_first_warning(const std::string& plan, kernels::Convolution k);

  cudaStream_t stream_;
  cudaDeviceProp card_;
  DeviceOptions options_;
  CudnnPlans cudnn_;
  CublasPlans cublas_;
  PlanCache cache_;
  LruCache<Choice> chosen_;
  std::set<std::string> warned_of_;  // plan names, each joined to a shape without its size
};

}  // namespace ingot::cuda
