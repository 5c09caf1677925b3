#include "kernels/cuda/hopper/admission.h"

#include <algorithm>
#include <random>

#include "kernels/cuda/hopper/plan.h"
#include "kernels/cuda/runtime.h"
#include "kernels/cuda/thin/plan.h"

namespace ingot::cuda::hopper {
namespace {

using kernels::Convolution;

// A whole tile, and the edges of its neighbours.
constexpr Index3 kTrialSize{6, 9, 17};

// Of -1, 0 and 1, so that every sum is exact in any order.
std::shared_ptr<std::byte> random_signs(int64_t count, std::minstd_rand& random,
                                        cudaStream_t stream) {
  std::vector<Bf16> values(count);
  std::ranges::generate(values, [&] { return Bf16(float(random() % 3) - 1); });
  const auto memory = allocate(count * sizeof(Bf16));
  INGOT_CHECK(cudaMemcpyAsync(memory.get(), values.data(), count * sizeof(Bf16),
                              cudaMemcpyHostToDevice, stream));
  INGOT_CHECK(cudaStreamSynchronize(stream));
  return memory;
}

// Runs the plan with new memory for the `output` of k, which starts as NaN.
template <class T>
std::vector<float> result_of(const Plan& plan, Convolution k, void* Convolution::* output,
                             int64_t count, cudaStream_t stream) {
  const size_t bytes = count * sizeof(T);
  const auto memory = allocate(bytes);
  const auto workspace = allocate(plan.workspace_bytes);
  k.*output = memory.get();
  INGOT_CHECK(cudaMemsetAsync(memory.get(), 0xFF, bytes, stream));
  plan.bind(k)(workspace.get());
  std::vector<T> values(count);
  INGOT_CHECK(cudaMemcpyAsync(values.data(), memory.get(), bytes, cudaMemcpyDeviceToHost, stream));
  INGOT_CHECK(cudaStreamSynchronize(stream));
  return {values.begin(), values.end()};
}

}  // namespace

std::optional<Plan> Admission::checked_plan_for(const Convolution& k) {
  const std::tuple kind{k.pass, k.padded_inputs(), k.padded_outputs()};
  const auto verdict = verdicts_.find(kind);
  if (verdict != verdicts_.end())
    return verdict->second ? plan_for(k, card_, stream_) : std::nullopt;

  std::string fault = "it gives wrong sums";
  try {
    std::optional<Plan> plan = plan_for(k, card_, stream_);
    if (!plan) return plan;
    if (verdicts_[kind] = agrees_with_thin(k); verdicts_[kind]) return plan;
  } catch (const OutOfMemory&) {
    throw;
  } catch (const std::runtime_error& error) {
    // It may not load, as where the driver is told to use only PTX. A fault on the card is worse.
    INGOT_CHECK(cudaStreamSynchronize(stream_));
    verdicts_[kind] = false;
    fault = error.what();
  }
  if (warn_) {
    warn_("a Hopper kernel for " + std::to_string(k.padded_inputs()) + " to " +
          std::to_string(k.padded_outputs()) + " channels is left out on this " + card_.name +
          ": " + fault);
  }
  return std::nullopt;
}

bool Admission::agrees_with_thin(const Convolution& shape) const {
  Convolution k = shape;
  k.samples = 1;
  k.size = kTrialSize;
  k.fused = {};
  const int64_t x_count = volume(k.size) * k.padded_inputs();
  const int64_t y_count = volume(k.size) * k.padded_outputs();
  std::minstd_rand random(1);
  const auto x = random_signs(x_count, random, stream_);
  const auto w = random_signs(k.filter_elements(), random, stream_);
  const auto y = random_signs(y_count, random, stream_);
  k.x = x.get();
  k.w = w.get();
  k.y = y.get();

  const auto result = [&](const Plan& plan) {
    using Pass = Convolution::Pass;
    if (k.pass == Pass::forward) return result_of<Bf16>(plan, k, &Convolution::y, y_count, stream_);
    if (k.pass == Pass::input_grad)
      return result_of<Bf16>(plan, k, &Convolution::x, x_count, stream_);
    return result_of<float>(plan, k, &Convolution::w, k.filter_elements(), stream_);
  };
  // With all the work on one processor, its marches are long enough to go round their rings.
  cudaDeviceProp one_processor = card_;
  one_processor.multiProcessorCount = 1;
  return result(plan_for(k, one_processor, stream_).value()) ==
         result(thin::plan_for(k, card_, stream_).value());
}

}  // namespace ingot::cuda::hopper
