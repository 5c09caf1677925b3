#include <sstream>
#include <utility>

#include "kernels/cuda/conv/trial/reference.cuh"
#include "kernels/cuda/conv/trial/trial.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/own_kernels.h"
#include "kernels/cuda/runtime.h"

namespace ingot::cuda::trial {
namespace {

using kernels::Convolution;

// The tolerance is relative to |value| + sqrt(sum of squared terms). In bf16 it covers the rounding
// between a library's passes. In float32 it covers Winograd's error and long sums.
float tolerance(DType dtype) { return dtype == DType::bf16 ? 0x1p-6F : 0x1p-11F; }
// The fused statistics and bias gradient are float32 sums of stored values, so they agree closely.
constexpr float kFusedTolerance = 0x1p-10F;

// Activations get a nonzero mean, as after a ReLU, so that a wrong fused mean is detected.
constexpr float kActivationMean = 0.5F;
constexpr int kMaxShares = 1024;

Problem problem_of(const Convolution& k) {
  constexpr Index3 kOne{1, 1, 1};
  const int inputs = k.padded_inputs(), outputs = k.padded_outputs();
  const int x_pitch = k.fused.second_half ? inputs / 2 : inputs;
  return {
      k.pass,
      k.window,
      {k.x, k.fused.second_half.value_or(nullptr), k.samples, k.size, inputs, kOne, x_pitch,
       x_pitch},
      {k.w, nullptr, outputs, k.window.kernel, inputs, kOne, inputs, inputs},
      {k.y, nullptr, k.samples, k.output_size(), outputs, k.block(), k.y_channels(), k.y_pitch()},
      k.fused,
      k.accumulates};
}

Grid grid_over(int64_t packs) {
  return {dim3(std::min<int64_t>(ceil_div(packs, int64_t{8} * kSampled), kMaxShares)), kSampled};
}

// Calls `use` with a null pointer to the C++ type of `dtype`.
void with_type(DType dtype, const auto& use) {
  if (dtype == DType::bf16) return use(static_cast<Bf16*>(nullptr));
  use(static_cast<float*>(nullptr));
}

template <class T>
std::vector<T> downloaded(const void* data, size_t count, cudaStream_t stream) {
  std::vector<T> values(count);
  INGOT_CHECK(
      cudaMemcpyAsync(values.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost, stream));
  INGOT_CHECK(cudaStreamSynchronize(stream));
  return values;
}

// NaN counts as different.
bool differ(float got, float wanted, float allowed) {
  return got != wanted && !(std::abs(got - wanted) <= allowed);
}

std::string mismatch(const std::string& what, float got, float wanted) {
  std::ostringstream text;
  text << "it gives " << got << " for " << what << ", where a plain sum gives " << wanted;
  return text.str();
}

}  // namespace

Trial::Trial(const Convolution& shape, std::span<std::byte> scratch, cudaStream_t stream)
    : stream_(stream), scratch_(scratch), k_(shape) {
  // Padding channels get values too, because a plan serves all shapes that pad to the same size.
  k_.inputs = k_.padded_inputs();
  k_.outputs = k_.padded_outputs();
  Convolution::Fused& fused = k_.fused;
  const bool forward = k_.pass == Pass::forward, wgrad = k_.pass == Pass::wgrad;
  const int64_t x_rows = k_.samples * volume(k_.size);
  const int64_t x_elements = x_rows * k_.inputs / (fused.second_half ? 2 : 1);
  const int64_t y_elements = k_.y_rows() * k_.y_pitch();
  const float unwritten = k_.accumulates ? 0 : NAN;
  if (forward) k_.y = add_buffer(k_.dtype, y_elements, unwritten);
  if (k_.pass == Pass::dgrad) k_.x = add_buffer(k_.dtype, x_elements, unwritten);
  k_.w = add_buffer(wgrad ? DType::f32 : k_.dtype, k_.filter_elements(), wgrad ? unwritten : 0);
  if (!forward) k_.y = add_buffer(k_.dtype, y_elements, 0);
  if (k_.pass != Pass::dgrad) k_.x = add_buffer(k_.dtype, x_elements, kActivationMean);
  if (fused.second_half) fused.second_half = add_buffer(k_.dtype, x_elements, kActivationMean);

  const int64_t rows = forward ? k_.y_rows() : x_rows;
  const int64_t results = forward ? k_.y_channels() : k_.inputs;
  for (Convolution::Term& term : std::span(fused.terms).first(fused.term_count)) {
    term.channels = round_up(term.channels, kChannelPack);
    term.source = add_buffer(k_.dtype, rows * term.channels, 0);
    term.filter = add_buffer(k_.dtype, results * term.channels, 0);
  }
  const auto floats = [&](int64_t count, float mean) {
    return static_cast<float*>(add_buffer(DType::f32, count, mean));
  };
  kernels::Epilogue& epilogue = fused.epilogue;
  if (epilogue.gate) epilogue.gate = add_buffer(k_.dtype, rows * results, 0);
  if (epilogue.bias) epilogue.bias = floats(results, 0);
  // Any random bits are a valid dropout key.
  if (epilogue.key)
    epilogue.key = reinterpret_cast<const kernels::SampleKey*>(floats(kChannelPack, 0));
  if (fused.bias_grad) fused.bias_grad = floats(k_.y_channels(), NAN);
  const int64_t statistics = int64_t{k_.samples} * 2 * k_.outputs;
  if (fused.statistics) {
    fused.statistics = {k_.dtype,
                        fused.statistics->extent,
                        k_.outputs,
                        fused.statistics->epsilon,
                        floats(statistics, NAN),
                        {k_.y, k_.outputs}};
  }

  const auto [depth, height, width] = k_.output_size();
  const int64_t lines = int64_t{k_.samples} * depth * height;
  shares_ =
      int(wgrad ? std::min<int64_t>({lines, ceil_div<int64_t>(lines * width, 1024), kMaxShares})
                : volume(k_.window.kernel));
  sums_ = take(sizeof(Sum) * shares_ * kSampled);
  comparisons_ = take(sizeof(Comparison) * kSampled);
  has_nan_ = static_cast<int*>(take(sizeof(int)));
  unfused_ = static_cast<float*>(take(sizeof(float) * statistics));
}

void* Trial::take(size_t bytes) {
  bytes = round_up(bytes, size_t{256});
  if (bytes > scratch_.size()) return allocations_.emplace_back(allocate(bytes)).get();
  return std::exchange(scratch_, scratch_.subspan(bytes)).data();
}

void* Trial::add_buffer(DType dtype, int64_t elements, float mean) {
  buffers_.push_back({take(elements * size_of(dtype)), dtype, elements, mean});
  return buffers_.back().data;
}

void Trial::fill() const {
  for (int index = 0; const Buffer& buffer : buffers_) {
    with_type(buffer.dtype, [&]<class T>(T*) {
      if (std::isnan(buffer.mean)) {
        INGOT_CHECK(cudaMemsetAsync(buffer.data, 0xFF, buffer.elements * sizeof(T), stream_));
        return;
      }
      launch(fill_kernel<T>, grid_over(buffer.elements / kChannelPack), stream_,
             static_cast<T*>(buffer.data), buffer.elements / kChannelPack, index++, buffer.mean);
    });
  }
  INGOT_CHECK(cudaMemsetAsync(has_nan_, 0, sizeof(int), stream_));
}

std::string Trial::fault_of(const std::function<void()>& enqueue) const {
  fill();
  with_type(k_.dtype, [&]<class T>(T*) {
    launch(sum_kernel<T>, {dim3(shares_), kSampled}, stream_, problem_of(k_),
           static_cast<Sum*>(sums_));
  });
  enqueue();
  std::string fault = fault_in_result();
  if (fault.empty() && k_.fused.statistics) fault = fault_in_statistics();
  if (fault.empty() && k_.fused.bias_grad) fault = fault_in_bias_grad();
  return fault;
}

std::string Trial::fault_in_result() const {
  const Buffer& result = buffers_.front();
  with_type(result.dtype, [&]<class T>(T*) {
    launch(compare_kernel<T>, {dim3(1), kSampled}, stream_, problem_of(k_),
           static_cast<const Sum*>(sums_), shares_, static_cast<Comparison*>(comparisons_));
    launch(find_nan_kernel<T>, grid_over(result.elements / kChannelPack), stream_,
           static_cast<const T*>(result.data), result.elements / kChannelPack, has_nan_);
  });
  for (const Comparison& comparison : downloaded<Comparison>(comparisons_, kSampled, stream_)) {
    if (!differ(comparison.got, comparison.wanted, tolerance(k_.dtype) * comparison.scale))
      continue;
    const Position& at = comparison.position;
    std::string where = "the value at [" + std::to_string(at.sample);
    for (const int index : {at.at[0], at.at[1], at.at[2], at.channel})
      where += ", " + std::to_string(index);
    return mismatch(where + "]", comparison.got, comparison.wanted);
  }
  if (downloaded<int>(has_nan_, 1, stream_)[0] != 0)
    return "it leaves some values unwritten or not finite";
  return {};
}

std::vector<float> Trial::run_unfused(const kernels::KernelCall& kernel, size_t count) const {
  const Launch unfused = prepare_own_kernel(kernel, stream_);
  const auto workspace = allocate(unfused.workspace_bytes);
  unfused.enqueue(workspace.get());
  return downloaded<float>(unfused_, count, stream_);
}

std::string Trial::fault_in_statistics() const {
  kernels::NormStatistics unfused = *k_.fused.statistics;
  const size_t channels = k_.outputs, count = channels * 2 * k_.samples;
  const std::vector<float> got =
      downloaded<float>(std::exchange(unfused.statistics, unfused_), count, stream_);
  const std::vector<float> wanted = run_unfused(unfused, count);
  for (size_t i = 0; i < count / 2; ++i) {
    const size_t at = i / channels * 2 * channels + i % channels;
    const auto variance = [&](const std::vector<float>& statistics) {
      return std::pow(statistics[at + channels], -2.F);  // statistics store 1 / stddev
    };
    const float square = variance(wanted) + wanted[at] * wanted[at];
    const std::string channel = " of channel " + std::to_string(i % channels);
    if (differ(got[at], wanted[at], kFusedTolerance * std::sqrt(square)))
      return mismatch("the mean" + channel, got[at], wanted[at]);
    if (differ(variance(got), variance(wanted), kFusedTolerance * square))
      return mismatch("the variance" + channel, variance(got), variance(wanted));
  }
  return {};
}

std::string Trial::fault_in_bias_grad() const {
  const int count = k_.y_channels();
  const std::vector<float> got = downloaded<float>(k_.fused.bias_grad, count, stream_);
  const std::vector<float> wanted = run_unfused(
      kernels::ChannelSum{k_.dtype, k_.y_rows(), count, unfused_, {k_.y, k_.y_pitch()}}, count);
  for (int i = 0; i < count; ++i) {
    if (differ(got[i], wanted[i], kFusedTolerance * std::sqrt(float(k_.y_rows()))))
      return mismatch("the gradient of bias " + std::to_string(i), got[i], wanted[i]);
  }
  return {};
}

}  // namespace ingot::cuda::trial
