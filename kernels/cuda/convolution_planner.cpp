#include "kernels/cuda/convolution_planner.h"

#include <algorithm>
#include <sstream>

namespace ingot::cuda {
namespace {

using kernels::Convolution;

// cuDNN's first suggestion is now and then 2.5 times slower than the best of its first dozen.
constexpr int kMostTimed = 12;
constexpr int kTimedRuns = 3;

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
  return name.str();
}

// Without tensor cores, cuDNN's good engines work on channels-first copies of x and y.
size_t workspace_allowed(const Convolution& k, const DeviceOptions& options) {
  const int64_t floats = k.samples * (volume(k.size) * k.padded_inputs() +
                                      volume(k.output_size()) * k.padded_outputs());
  return options.workspace_limit + (k.dtype == DType::f32 ? floats * sizeof(float) : 0);
}

std::filesystem::path cache_folder(const std::string& card, const DeviceOptions& options) {
  if (options.plan_cache.empty() || options.deterministic) return {};
  std::string name = card + "-cudnn-" + CudnnPlans::version() + "-cublaslt-" +
                     CublasPlans::version() + "-" + std::to_string(options.workspace_limit >> 20);
  std::ranges::replace_if(name, [](char c) { return c == ' ' || c == '/'; }, '-');
  return std::filesystem::path(options.plan_cache) / name;
}

}  // namespace

ConvolutionPlanner::ConvolutionPlanner(cudaStream_t stream, const std::string& card,
                                       const DeviceOptions& options)
    : stream_(stream),
      options_(options),
      cudnn_(stream, options.deterministic),
      cublas_(stream, options.workspace_limit),
      cache_(cache_folder(card, options)) {}

Launch ConvolutionPlanner::prepare(const Convolution& k) {
  const std::string shape = shape_name(k);
  auto known = chosen_.find(shape);
  if (known == chosen_.end()) known = chosen_.emplace(shape, choose(k, shape)).first;
  const auto& [name, plan] = known->second;
  return {plan.bind(k), plan.workspace_bytes, name};
}

ConvolutionPlanner::Choice ConvolutionPlanner::choose(const Convolution& k,
                                                      const std::string& shape) const {
  // The order is the deterministic rule. A filter's gradient is a thin product over every voxel,
  // which cuDNN is built for.
  std::vector<Candidate> candidates = cudnn_.candidates(k, CudnnPlans::List::recommended);
  const std::vector<Candidate> products = cublas_.candidates(k);
  const bool cudnn_first = options_.deterministic && k.pass == Convolution::Pass::filter_grad;
  candidates.insert(cudnn_first ? candidates.end() : candidates.begin(), products.begin(),
                    products.end());
  if (auto choice = choose_among(std::move(candidates), k, shape)) return *std::move(choice);

  const std::string limit =
      " within run.workspace_mb=" + std::to_string(options_.workspace_limit >> 20) +
      " and the free memory";
  auto choice = choose_among(cudnn_.candidates(k, CudnnPlans::List::fallback), k, shape);
  if (!choice) throw std::runtime_error("no plan computes the convolution " + shape + limit);
  if (options_.warn) {
    options_.warn("the convolution " + shape + " has only a slow fallback plan" + limit);
  }
  return *std::move(choice);
}

std::optional<ConvolutionPlanner::Choice> ConvolutionPlanner::choose_among(
    std::vector<Candidate> candidates, const Convolution& k, const std::string& shape) const {
  const auto remembered = std::ranges::find(candidates, cache_.find(shape), &Candidate::name);
  const bool has_hint = remembered != candidates.end();
  if (has_hint) std::iter_swap(candidates.begin(), remembered);

  std::optional<Choice> best;
  double best_seconds = 0;
  int timed = 0;
  for (const Candidate& candidate : candidates) {
    const bool settled = options_.deterministic || (has_hint && &candidate == candidates.data());
    const std::optional<Plan> plan = candidate.build();
    if (!plan || plan->workspace_bytes > workspace_allowed(k, options_)) continue;
    const std::optional<double> seconds = trial(*plan, k, !settled);
    if (!seconds) continue;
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
                                                bool timed) const {
  std::shared_ptr<std::byte> workspace;
  const auto enqueue = [run = plan.bind(k), &workspace] { run(workspace.get()); };
  std::function<void()> replay;
  try {
    workspace = allocate(plan.workspace_bytes);
    enqueue();
    replay = capture(stream_, enqueue);
  } catch (const std::runtime_error&) {
    // A plan may build, and then not fit or refuse to launch. A fault on the card is neither.
    INGOT_CHECK(cudaStreamSynchronize(stream_));
    static_cast<void>(cudaGetLastError());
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
