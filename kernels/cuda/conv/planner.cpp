#include "kernels/cuda/conv/planner.h"

#include <algorithm>
#include <sstream>

#include "kernels/conv/unfused.h"
#include "kernels/cuda/conv/hopper/plan.h"
#include "kernels/cuda/conv/staging.h"
#include "kernels/cuda/conv/thin/plan.h"

namespace ingot::cuda {
namespace {

using kernels::Convolution;
using Allowed = DeviceOptions::Convolutions;

// cuDNN's first suggestion is sometimes 2.5 times slower than the best of its first dozen.
constexpr int kMaxTimed = 12;
constexpr int kTimedRuns = 3;
// Increase this when our kernels or the choice of candidates change, to invalidate cached choices.
constexpr int kPlansVersion = 3;

constexpr std::string_view kHopper = "hopper", kThin = "thin";

bool is_own(const std::string& plan) { return plan == kHopper || plan == kThin; }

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
  if (k.fused.second_half) name << "-halves";
  if (k.fused.depth_to_space) {
    add("-spread", k.block());
    name << "-pitch" << k.y_pitch();
  }
  return name.str();
}

std::filesystem::path cache_folder(const cudaDeviceProp& card, const DeviceOptions& options) {
  if (options.plan_cache.empty()) return {};
  const Platform platform = platform_of(card);
  std::string name = std::string(card.name) + "-cudnn-" + version_text(platform.cudnn_version) +
                     "-cublaslt-" + version_text(platform.cublas_version) +
                     (options.convolutions == Allowed::library ? "-library-" : "-own-") +
                     std::to_string(kPlansVersion) + "-" +
                     std::to_string(options.workspace_limit >> 20);
  std::ranges::replace_if(name, [](char c) { return c == ' ' || c == '/'; }, '-');
  return std::filesystem::path(options.plan_cache) / name;
}

}  // namespace

Platform platform_of(const cudaDeviceProp& card) {
  return {cudnnGetVersion(), cublasLtGetVersion(), 10 * card.major + card.minor};
}

ConvolutionPlanner::ConvolutionPlanner(cudaStream_t stream, const cudaDeviceProp& card,
                                       const DeviceOptions& options)
    : stream_(stream),
      card_(card),
      options_(options),
      cudnn_(stream, platform_of(card), options.deterministic),
      cublas_(stream, options.workspace_limit),
      cache_(cache_folder(card, options)),
      chosen_(options.max_plans) {}

bool ConvolutionPlanner::has_own_kernel(const Convolution& k) const {
  return options_.convolutions != Allowed::library && thin::supports(k) &&
         thin::plan_for(k, card_, stream_);
}

Launch ConvolutionPlanner::prepare(const Convolution& k, const PrepareOptions& options) {
  const Problem problem{k, shape_name(k), options.tuned, options.scratch};
  Choice choice = chosen_.get(problem.key(), [&] { return choose(problem); });
  if (!problem.tuned && !is_own(choice.name)) choice.plan = rebuilt_on_demand(choice, problem);
  return launch_of(choice, k, problem);
}

ConvolutionPlanner::Choice ConvolutionPlanner::choose(const Problem& problem) {
  Search search{problem, {problem.k, problem.scratch, stream_}};
  const bool timed = is_timed(problem);
  std::vector<Candidate> own = own_candidates(problem.k);
  if (!timed || options_.convolutions != Allowed::fastest) {
    if (auto choice = first_valid(std::exchange(own, {}), search)) return *std::move(choice);
  }
  const auto best_of = [&](std::vector<Candidate> candidates, CudnnPlans::List list) {
    std::ranges::move(library_candidates(problem, list), std::back_inserter(candidates));
    return timed ? fastest_valid(std::move(candidates), search) : first_valid(candidates, search);
  };
  if (auto choice = best_of(own, CudnnPlans::List::recommended)) return *std::move(choice);

  const std::string why_no_better = search.rejections.text();
  if (auto choice = best_of({}, CudnnPlans::List::fallback)) {
    if (is_first_warning("fallback", problem.k) && options_.warn) {
      options_.warn("the convolution " + problem.shape +
                    " has only a fallback plan, which may be slow:" + why_no_better);
    }
    return *std::move(choice);
  }
  const std::string failure =
      "no plan computes the convolution " + problem.shape + ":" + search.rejections.text();
  if (search.rejections.lacked_memory()) throw OutOfMemory(failure);
  throw std::runtime_error(failure);
}

// Lists our own kernels for the shape, with the one that is usually faster first.
std::vector<Candidate> ConvolutionPlanner::own_candidates(const Convolution& k) {
  if (!has_own_kernel(k)) return {};
  std::vector<Candidate> candidates;
  const auto add = [&](std::string_view name, const std::optional<Plan>& plan) {
    if (plan) candidates.push_back({std::string(name), [built = *plan] { return built; }});
  };
  try {
    if (options_.convolutions != Allowed::thin) add(kHopper, hopper::plan_for(k, card_, stream_));
  } catch (const std::runtime_error& error) {
    // The Hopper kernels have no PTX, so they fail to load under CUDA_FORCE_PTX_JIT.
    candidates.push_back(Candidate::failed(std::string(kHopper), error));
  }
  add(kThin, thin::plan_for(k, card_, stream_));
  return candidates;
}

// When nothing is timed, the first valid candidate wins. cuBLASLt goes first except for wgrad, a
// small matrix summed over every voxel, which suits cuDNN better.
std::vector<Candidate> ConvolutionPlanner::library_candidates(const Problem& problem,
                                                              CudnnPlans::List list) const {
  const Convolution& k = problem.k;
  std::vector<Candidate> candidates;
  if (!k.accumulates) candidates = cudnn_.candidates(k, list, problem.tuned);
  if (list == CudnnPlans::List::recommended) {
    const std::vector<Candidate> products = cublas_.candidates(k);
    const bool cudnn_first = !is_timed(problem) && k.pass == Convolution::Pass::wgrad;
    candidates.insert(cudnn_first ? candidates.end() : candidates.begin(), products.begin(),
                      products.end());
  }
  return candidates;
}

std::optional<ConvolutionPlanner::Choice> ConvolutionPlanner::first_valid(
    std::span<const Candidate> candidates, Search& search) {
  for (const Candidate& candidate : candidates) {
    if (auto valid = run_trial(candidate, search)) return std::move(valid->first);
  }
  return std::nullopt;
}

std::optional<ConvolutionPlanner::Choice> ConvolutionPlanner::fastest_valid(
    std::vector<Candidate> candidates, Search& search) {
  const std::string& shape = search.problem.shape;
  const auto cached = std::ranges::find(candidates, cache_.find(shape), &Candidate::name);
  if (cached != candidates.end()) {
    if (auto choice = first_valid({cached, 1}, search)) return choice;
    cache_.forget(shape);
    candidates.erase(cached);
  }

  std::optional<Choice> best;
  double best_seconds = 0;
  int timed = 0;
  for (const Candidate& candidate : candidates) {
    const auto valid = run_trial(candidate, search);
    if (!valid) continue;
    const auto& [choice, replay] = *valid;
    const auto timer = make_event_timer(stream_);
    replay();
    timer->start();
    for (int run = 0; run < kTimedRuns; ++run) replay();
    timer->stop();
    if (const double seconds = timer->seconds(); !best || seconds < best_seconds) {
      best = choice;
      best_seconds = seconds;
    }
    if (++timed == kMaxTimed) break;
  }
  if (best) cache_.remember(shape, best->name);
  return best;
}

// The trial doubles as the warm-up, in which a library loads its code; that is forbidden during a
// capture. Timing replays a CUDA graph, since launch overhead would dominate a small layer.
std::optional<std::pair<ConvolutionPlanner::Choice, std::function<void()>>>
ConvolutionPlanner::run_trial(const Candidate& candidate, Search& search) {
  const Convolution& k = search.trial.convolution();
  const auto warn_once = [&](const auto& warn, const std::string& fault) {
    if (!is_first_warning(candidate.name, k) || !warn) return;
    warn("the plan " + candidate.name + " is passed over for the convolution " +
         search.problem.shape + " on this " + card_.name + ": " + fault);
  };
  try {
    const Choice choice{candidate.name, candidate.build()};
    const size_t allowance = workspace_allowance(k);
    if (choice.plan.workspace_bytes > options_.workspace_limit + allowance) {
      search.rejections.add_over_limit(choice.plan.workspace_bytes - allowance);
      return std::nullopt;
    }
    const Launch launch = launch_of(choice, k, search.problem);
    const auto workspace = allocate(launch.workspace_bytes);
    const auto enqueue = [&] { launch.enqueue(workspace.get()); };
    const std::string fault = search.trial.fault_of(enqueue);
    if (fault.empty())
      return std::pair{choice, [replay = capture(stream_, enqueue), workspace] { replay(); }};
    search.rejections.add(candidate.name, fault);
    warn_once(options_.warn_of_wrong_plan ? options_.warn_of_wrong_plan : options_.warn, fault);
  } catch (const std::runtime_error& error) {
    // A plan may fail to build, launch or fit in memory. Only a sticky GPU error is fatal.
    if (const cudaError_t state = cudaStreamSynchronize(stream_); state != cudaSuccess) {
      throw std::runtime_error("the plan " + candidate.name + " for the convolution " +
                               search.problem.shape + " stopped the GPU: " + explain(state).text);
    }
    search.rejections.add(candidate.name, error);
    // Libraries routinely list plans that they then refuse, so only our own failures get a warning.
    if (is_own(candidate.name) && !dynamic_cast<const OutOfMemory*>(&error))
      warn_once(options_.warn, error.what());
  }
  return std::nullopt;
}

// Appends the kernels for any fused work that the plan omits, so trials and timing include them.
Launch ConvolutionPlanner::launch_of(const Choice& choice, const Convolution& k,
                                     const Problem& problem) {
  const Plan plan = is_own(choice.name) ? choice.plan : with_dense_copy(choice.plan, k, stream_);
  std::vector<kernels::KernelCall> rest;
  if (choice.name != kHopper) rest = choice.name == kThin ? statistics_of(k) : remainder_of(k);
  const Launch sums{std::bind_front(plan.enqueue, k), plan.workspace_bytes, choice.name};
  return with_remainder(sums, rest, [&](const kernels::KernelCall& call) {
    const auto* term = call.get_if<Convolution>();
    if (!term) return prepare_own_kernel(call, stream_);
    return prepare(*term, {.tuned = problem.tuned, .scratch = problem.scratch});
  });
}

// A cuDNN plan takes about 80 KB of host memory, and whole volumes can come in thousands of sizes.
// Their launches therefore keep only the name of the plan that passed its trial, and rebuild it if
// the LRU cache has evicted it. Rebuilding takes about 0.5 ms and no GPU work.
Plan ConvolutionPlanner::rebuilt_on_demand(const Choice& choice, const Problem& problem) {
  const auto rebuild = [this, name = choice.name, problem]() -> Choice {
    for (const auto list : {CudnnPlans::List::recommended, CudnnPlans::List::fallback}) {
      for (const Candidate& candidate : library_candidates(problem, list)) {
        if (candidate.name == name) return {name, candidate.build()};
      }
    }
    throw std::runtime_error("the plan " + name + " is no longer offered for " + problem.shape);
  };
  return {choice.plan.workspace_bytes,
          [this, key = problem.key(), rebuild](const Convolution& k, std::byte* workspace) {
            chosen_.get(key, rebuild).plan.enqueue(k, workspace);
          }};
}

// Warnings ignore the spatial size, because one layer may run at thousands of sizes.
bool ConvolutionPlanner::is_first_warning(const std::string& plan, Convolution k) {
  k.size = {};
  return warned_of_.insert(plan + shape_name(k)).second;
}

}  // namespace ingot::cuda
