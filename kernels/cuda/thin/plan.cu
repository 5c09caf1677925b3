// Picks the kernel for a shape, and sizes its grid.
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/thin/correlation.cuh"
#include "kernels/cuda/thin/filter_grad.cuh"
#include "kernels/cuda/thin/plan.h"

namespace ingot::cuda::thin {
namespace {

using kernels::Convolution;
using Pass = Convolution::Pass;

bool keeps_size(const Window& window) {
  for (int a = 0; a < 3; ++a) {
    if (window.stride[a] != 1 || window.padding[a] != window.kernel[a] / 2 * window.dilation[a]) {
      return false;
    }
  }
  return true;
}

// The kernels number voxels with an int, and also those that a march passes outside the volume.
bool has_few_voxels(const Convolution& k) {
  const double margin = 2.0 * std::ranges::max(k.window.dilation);
  return (k.samples * double(k.size[0]) + (kPrefetchedSlices + 2) * margin + kTileWidth) *
             k.size[1] * k.size[2] <
         INT32_MAX;
}

bool can_fuse(const Convolution& k) {
  const auto narrow = [](const Convolution::Term& term) { return term.channels <= kWidest; };
  return !k.accumulates && (!k.fused.epilogue.key || k.window.pointwise()) &&
         std::all_of(k.fused.terms.begin(), k.fused.terms.begin() + k.fused.term_count, narrow);
}

Source source_of(const void* data, int channels, const void* filter) {
  return {{static_cast<const Bf16*>(data), round_up(channels, kernels::kLanes)},
          static_cast<const Bf16*>(filter)};
}

Correlation correlation_of(const Convolution& k, const Marches& marches) {
  const bool forward = k.pass == Pass::forward;
  Correlation c{marches,
                !forward,
                forward ? source_of(k.x, k.inputs, k.w) : source_of(k.y, k.outputs, k.w),
                k.fused.term_count,
                {},
                static_cast<Bf16*>(forward ? k.y : k.x),
                forward ? k.padded_outputs() : k.padded_inputs(),
                k.fused.epilogue};
  for (int i = 0; i < c.term_count; ++i) {
    const Convolution::Term& term = k.fused.terms[i];
    c.terms[i] = source_of(term.source, term.channels, term.filter);
  }
  return c;
}

FilterGrad filter_grad_of(const Convolution& k, const Marches& marches, int parts) {
  return {marches,
          {static_cast<const Bf16*>(k.x), k.padded_inputs()},
          {static_cast<const Bf16*>(k.y), k.padded_outputs()},
          int(volume(k.window.kernel)),
          parts,
          nullptr,
          static_cast<float*>(k.w),
          k.fused.bias_grad};
}

std::optional<Plan> correlation_plan(void (*kernel)(Correlation), size_t shared_bytes,
                                     const Convolution& shape, const cudaDeviceProp& card,
                                     cudaStream_t stream) {
  const int resident = resident_blocks(kernel, kCorrelationThreads, shared_bytes, card);
  if (resident == 0) return std::nullopt;
  const int sets = ceil_div(correlation_of(shape, {}).result_channels, kWidest);
  const Sharing sharing = share_out(shape, kRows, resident, sets, kCorrelationThreads / kWarpLanes);
  const Grid grid{dim3(sharing.blocks, sets), kCorrelationThreads, shared_bytes};
  return Plan{0, [=](const Convolution& k) {
                return [=, problem = correlation_of(k, sharing.marches)](std::byte*) {
                  launch(kernel, grid, stream, problem);
                };
              }};
}

Plan filter_grad_plan(void (*kernel)(FilterGrad), int teams, const Convolution& shape,
                      const cudaDeviceProp& card, cudaStream_t stream) {
  const int sets = filter_grad_of(shape, {}, 0).channel_sets();
  const int sums = filter_grad_of(shape, {}, 0).sums();
  const Sharing sharing =
      share_out(shape, 1, resident_blocks(kernel, kFilterGradThreads, 0, card), sets, teams);
  const auto enqueue = [=](const Convolution& k, std::byte* workspace) {
    FilterGrad problem = filter_grad_of(k, sharing.marches, sharing.blocks);
    problem.partials = reinterpret_cast<float*>(workspace);
    launch(kernel, {dim3(sharing.blocks, sets), kFilterGradThreads}, stream, problem);
    launch(merge_parts_kernel, {dim3(sums / kWarpLanes, sets), kMergingWarps * kWarpLanes}, stream,
           problem);
  };
  return {sizeof(float) * sets * sharing.blocks * sums,
          [=](const Convolution& k) { return std::bind_front(enqueue, k); }};
}

// Calls `use` with the narrowest width that holds the channels, or else the widest.
auto with_width(int channels, const auto& use) {
  if (channels <= 8) return use(std::integral_constant<int, 8>());
  if (channels <= 16) return use(std::integral_constant<int, 16>());
  return use(std::integral_constant<int, kWidest>());
}

template <int KD, int KH, int KW>
std::optional<Plan> plan_with_window(const Convolution& k, const cudaDeviceProp& card,
                                     cudaStream_t stream) {
  if (k.pass == Pass::filter_grad) {
    using Worker = FilterSummer<KD, KH, KW>;
    return filter_grad_plan(filter_grad_kernel<Worker>, Worker::kTeams, k, card, stream);
  }
  const Correlation c = correlation_of(k, {});
  return with_width(c.source.channels, [&](auto source) {
    return with_width(c.result_channels, [&](auto result) {
      using Worker = Correlator<KD, KH, KW, decltype(source)::value, decltype(result)::value>;
      return correlation_plan(correlation_kernel<Worker>, Worker::shared_bytes(c), k, card, stream);
    });
  });
}

}  // namespace

std::optional<Plan> plan_for(const Convolution& k, const cudaDeviceProp& card,
                             cudaStream_t stream) {
  if (k.dtype != DType::bf16 || k.outputs > kWidest || k.inputs > 2 * kWidest ||
      !keeps_size(k.window) || !has_few_voxels(k) || !can_fuse(k)) {
    return std::nullopt;
  }
  if (k.window.kernel == Index3{3, 3, 3}) return plan_with_window<3, 3, 3>(k, card, stream);
  if (k.window.kernel == Index3{3, 3, 1}) return plan_with_window<3, 3, 1>(k, card, stream);
  if (k.window.kernel == Index3{1, 1, 1}) return plan_with_window<1, 1, 1>(k, card, stream);
  return std::nullopt;
}

}  // namespace ingot::cuda::thin
