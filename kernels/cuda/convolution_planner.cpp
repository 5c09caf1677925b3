#include "kernels/cuda/convolution_planner.h"

#include <algorithm>
#include <sstream>

#include "kernels/cuda/own_kernels.h"
#include "kernels/cuda/thin/plan.h"
#include "kernels/unfused.h"

namespace ingot::cuda {
namespace {

using kernels::Convolution;
using Allowed = DeviceOptions::Convolutions;

// cuDNN's first suggestion is now and then 2.5 times slower than the best of its first dozen.
constexpr int kMostTimed = 12;
constexpr int kTimedRuns = 3;
// Raise it when our own plans change, so that cached choices are made again.
constexpr int kOwnPlansVersion = 2;

std::string shape_name(const Convolution& k) {
  std::ostringstream name;
  const auto add = [&](const char* label, const Index3& v) {
    name << label << v[0] << 'x' << v[1] << 'x' << v[2];
  };
  name << std::array{"forward", "input-grad", "filter-grad"}[size_t(k.pass)] << '-'
       << name_of(k.dtype) << '-' << k.padded_inputs() << "to" << k.padded_outputs() << '-'
       << k.samples;
  add("x", k.size);
  add("-k", k.window.kernel);
  add("-s", k.window.stride);
  add("-p", k.window.padding);
  add("-d", k.window.dilation);
  for (int i = 0; i < k.fused.term_count; ++i) name << "-term" << k.fused.terms[i].channels;
  const kernels::Epilogue& epilogue = k.fused.epilogue;
  name << (epilogue.bias || k.fused.bias_grad ? "-bias" : "") << (epilogue.relu ? "-relu" : "")
       << (epilogue.key ? "-dropout" : "") << (epilogue.gate ? "-gate" : "")
       << (k.fused.statistics ? "-statistics" : "") << (k.accumulates ? "-added" : "");
  return name.str();
}

// Without tensor cores, cuDNN's good engines work on channels-first copies of x and y.
size_t workspace_allowed(const Convolution& k, const DeviceOptions& options) {
  const int64_t floats = k.samples * (volume(k.size) * k.padded_inputs() +
                                      volume(k.output_size()) * k.padded_outputs());
  return options.workspace_limit + (k.dtype == DType::f32 ? floats * sizeof(float) : 0);
}

std::filesystem::path cache_folder(const std::string& card, const DeviceOptions& options) {
  if (options.plan_cache.empty()) return {};
  const bool own = options.convolutions != Allowed::library;
  std::string name = card + "-cudnn-" + CudnnPlans::version() + "-cublaslt-" +
                     CublasPlans::version() + "-own-" + std::to_string(own ? kOwnPlansVersion : 0) +
                     "-" + std::to_string(options.workspace_limit >> 20);
  std::ranges::replace_if(name, [](char c) { return c == ' ' || c == '/'; }, '-');
  return std::filesystem::path(options.plan_cache) / name;
}

}  // namespace

ConvolutionPlanner::ConvolutionPlanner(cudaStream_t stream, const cudaDeviceProp& card,
                                       const DeviceOptions& options)
    : stream_(stream),
      card_(card),
      options_(options),
      cudnn_(stream, options.deterministic),
      cublas_(stream, options.workspace_limit),
      hopper_(card, stream, options.warn),
      cache_(cache_folder(card.name, options)) {}

Launch ConvolutionPlanner::prepare(const Convolution& k, bool tuned) {
  const Problem problem{k, shape_name(k), tuned, tuned && !options_.deterministic};
  const std::pair key{problem.shape, tuned};
  auto known = chosen_.find(key);
  if (known == chosen_.end()) known = chosen_.emplace(key, choose(problem)).first;
  const auto& [name, plan] = known->second;
  return {plan.bind(k), plan.workspace_bytes, name};
}

ConvolutionPlanner::Choice ConvolutionPlanner::choose(const Problem& problem) {
  lacked_memory_ = false;
  const std::vector<Choice> own = own_plans(problem);
  if (!own.empty() && (!problem.timed || options_.convolutions != Allowed::fastest))
    return own.front();

  std::vector<Candidate> candidates;
  candidates.reserve(own.size());
  for (const Choice& choice : own)
    candidates.push_back({choice.name, [plan = choice.plan] { return plan; }});
  std::ranges::move(library_candidates(problem, CudnnPlans::List::recommended),
                    std::back_inserter(candidates));
  if (auto choice = choose_among(std::move(candidates), problem)) return *std::move(choice);

  const std::string limit =
      " within run.workspace_mb=" + std::to_string(options_.workspace_limit >> 20) +
      " and the free memory";
  auto choice = choose_among(library_candidates(problem, CudnnPlans::List::fallback), problem);
  if (!choice) {
    const std::string failure = "no plan computes the convolution " + problem.shape + limit;
    if (lacked_memory_) throw OutOfMemory(failure);
    throw std::runtime_error(failure);
  }
  if (options_.warn) {
    options_.warn("the convolution " + problem.shape + " has only a slow fallback plan" + limit);
  }
  return *std::move(choice);
}

// The likelier to be fast comes first.
std::vector<ConvolutionPlanner::Choice> ConvolutionPlanner::own_plans(const Problem& problem) {
  if (options_.convolutions == Allowed::library) return {};
  const std::optional<Plan> thin = thin::plan_for(problem.k, card_, stream_);
  if (!thin) return {};
  std::vector<Choice> plans;
  if (options_.convolutions != Allowed::thin) {
    if (const auto plan = hopper_.checked_plan_for(problem.k)) plans.push_back({"hopper", *plan});
  }
  plans.push_back({"thin", with_remainder(*thin, problem, kernels::statistics_of)});
  return plans;
}

// Their order is the rule where nothing is timed. A filter's gradient is a thin product over every
// voxel, which cuDNN is built for.
std::vector<Candidate> ConvolutionPlanner::library_candidates(const Problem& problem,
                                                              CudnnPlans::List list) {
  const Convolution& k = problem.k;
  std::vector<Candidate> candidates;
  if (!k.accumulates) candidates = cudnn_.candidates(k, list);
  if (list == CudnnPlans::List::recommended) {
    const std::vector<Candidate> products = cublas_.candidates(k);
    const bool cudnn_first = !problem.timed && k.pass == Convolution::Pass::filter_grad;
    candidates.insert(cudnn_first ? candidates.end() : candidates.begin(), products.begin(),
                      products.end());
  }
  for (Candidate& candidate : candidates) {
    candidate.build = [this, problem, build = std::move(candidate.build)] {
      const std::optional<Plan> sums = build();
      return sums ? with_remainder(*sums, problem, kernels::remainder_of) : sums;
    };
  }
  return candidates;
}

// A plan is timed, and runs, with the passes that it leaves to do.
Plan ConvolutionPlanner::with_remainder(const Plan& sums, const Problem& problem,
                                        Remainder remainder) {
  const auto launch_of = [this, sums, remainder, tuned = problem.tuned](const Convolution& k) {
    return kernels::with_remainder(
        {sums.bind(k), sums.workspace_bytes}, remainder(k), [&](const kernels::Kernel& kernel) {
          const auto* term = std::get_if<Convolution>(&kernel.arguments);
          return term ? prepare(*term, tuned) : prepare_own_kernel(kernel, stream_);
        });
  };
  return {launch_of(problem.k).workspace_bytes,
          [launch_of](const Convolution& k) { return launch_of(k).enqueue; }};
}

std::optional<ConvolutionPlanner::Choice> ConvolutionPlanner::choose_among(
    std::vector<Candidate> candidates, const Problem& problem) {
  const auto& [k, shape, tuned, is_timed] = problem;
  Convolution any_size = k;
  any_size.size = {};
  const auto remembered = is_timed
                              ? std::ranges::find(candidates, cache_.find(shape), &Candidate::name)
                              : candidates.end();
  const bool has_hint = remembered != candidates.end();
  if (has_hint) std::iter_swap(candidates.begin(), remembered);

  std::optional<Choice> best;
  double best_seconds = 0;
  int timed = 0;
  for (const Candidate& candidate : candidates) {
    const bool settled = !is_timed || (has_hint && &candidate == candidates.data());
    const std::optional<Plan> plan = candidate.build();
    if (!plan || plan->workspace_bytes > workspace_allowed(k, options_)) continue;
    // A trial for each of a thousand sizes would take longer than an epoch.
    const std::string kind = candidate.name + shape_name(any_size);
    if (!tuned && tried_untuned_.contains(kind)) return Choice{candidate.name, *plan};
    const std::optional<double> seconds = trial(*plan, k, !settled);
    if (!seconds) continue;
    if (!tuned) tried_untuned_.insert(kind);
    if (settled) return Choice{candidate.name, *plan};
    if (!best || *seconds < best_seconds) {
      best = Choice{candidate.name, *plan};
      best_seconds = *seconds;
    }
    if (++timed == kMostTimed) break;
  }
  if (best) cache_.remember(shape, best->name);
  return best;
}

// Every chosen plan runs once here, since a library loads its code on first use and may not do
// that during a capture. Timing uses a CUDA graph, or a small layer would show only launch cost.
std::optional<double> ConvolutionPlanner::trial(const Plan& plan, const Convolution& k,
                                                bool timed) {
  std::shared_ptr<std::byte> workspace;
  const auto enqueue = [run = plan.bind(k), &workspace] { run(workspace.get()); };
  std::function<void()> replay;
  try {
    workspace = allocate(plan.workspace_bytes);
    enqueue();
    replay = capture(stream_, enqueue);
  } catch (const std::runtime_error& error) {
    // A plan may build, and then not fit or refuse to launch. A fault on the card is neither.
    INGOT_CHECK(cudaStreamSynchronize(stream_));
    static_cast<void>(cudaGetLastError());
    lacked_memory_ |= dynamic_cast<const OutOfMemory*>(&error) != nullptr;
    return std::nullopt;
  }
  const auto watch = make_stopwatch(stream_);
  replay();
  watch->start();
  for (int run = 0; timed && run < kTimedRuns; ++run) replay();
  watch->stop();
  return watch->seconds();
}

}  // namespace ingot::cuda
