// Picks the kernel for a shape, sizes its grid, and adds up what its blocks leave.
#include <bit>

#include "kernels/cuda/hopper/correlation.cuh"
#include "kernels/cuda/hopper/filter_grad.cuh"
#include "kernels/cuda/hopper/plan.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/skeleton_kernels.cuh"

namespace ingot::cuda::hopper {
namespace {

using kernels::Convolution;
using kernels::Totals;
using Pass = Convolution::Pass;

// The separate kernel sums about one voxel's value, which a convolution cannot know yet. About zero
// a large mean costs the variance some bits, but far fewer than storing y in bf16 does.
struct FinishStatistics {
  static constexpr int kSums = 2;
  using Separate = kernels::NormStatisticsWorker<Bf16>;

  HOST_DEVICE static void finish(const kernels::NormStatistics& k, int sample, int channel,
                                 const Totals<2>& totals) {
    const double pivot =
        float(*kernels::Column<Bf16>(k.x, channel).at(Separate::pivot_row(k.extent, sample)));
    const double sum = totals[0] - double(k.extent.voxels) * pivot;
    Separate::finish(k, sample, channel, {sum, totals[1] - pivot * (totals[0] + sum)});
  }
};

struct FinishFilter {
  static constexpr int kSums = 1;

  HOST_DEVICE static void finish(float* filter, int /*sample*/, int index, const Totals<1>& total) {
    filter[index] = float(total[0]);
  }
};

// partials is [sample, part, sum, channel].
template <class Finish, class Arguments>
void merge(const Arguments& arguments, const kernels::Extent& extent, int parts,
           const float* partials, cudaStream_t stream) {
  launch(finish_channels_kernel<Finish, Arguments>,
         {dim3(extent.channels / kLanes, extent.samples), kThreads}, stream, arguments,
         ChannelGrid{extent, 0, 0, 0, parts}, partials);
}

Chunks chunks_of(const void* data, int channels) {
  return {static_cast<const Chunk*>(data), ceil_div(channels, kLanes)};
}

struct Layout {
  Marches marches;
  Grid grid;
};

// `teams` of a block take a march each. Empty if no block fits on the card.
template <class Worker, class Problem>
std::optional<Layout> lay_out(const Convolution& k, int channel_sets, int teams,
                              const cudaDeviceProp& card) {
  const int resident = resident_blocks(persistent_kernel<Worker, Problem>, kBlockThreads,
                                       Worker::kSharedBytes, card);
  if (resident == 0) return std::nullopt;
  const auto [marches, blocks] = thin::share_out(k, kTileRows, resident, channel_sets, teams);
  return Layout{marches, {dim3(blocks, channel_sets), kBlockThreads, Worker::kSharedBytes}};
}

template <int SourceWidth, int ResultWidth>
std::optional<Plan> correlation_plan(const Convolution& shape, const cudaDeviceProp& card,
                                     cudaStream_t stream) {
  using Worker = Correlator<SourceWidth, ResultWidth>;
  const bool forward = shape.pass == Pass::forward;
  const int results = forward ? shape.padded_outputs() : shape.padded_inputs();
  const auto layout = lay_out<Worker, Correlation>(shape, results / ResultWidth, kGroups, card);
  if (!layout) return std::nullopt;
  const int warps = layout->marches.count() * (kGroupThreads / kWarpLanes);
  const auto enqueue = [=](const Convolution& k, std::byte* workspace) {
    const auto& statistics = k.fused.statistics;
    float* moments = statistics ? reinterpret_cast<float*>(workspace) : nullptr;
    launch(persistent_kernel<Worker, Correlation>, layout->grid, stream,
           Correlation{layout->marches, !forward, chunks_of(forward ? k.x : k.y, SourceWidth),
                       static_cast<const Bf16*>(k.w), static_cast<Bf16*>(forward ? k.y : k.x),
                       results, moments});
    if (statistics)
      merge<FinishStatistics>(*statistics, statistics->extent, warps / k.samples, moments, stream);
  };
  return Plan{shape.fused.statistics ? sizeof(float) * warps * 2 * results : 0,
              [=](const Convolution& k) { return std::bind_front(enqueue, k); }};
}

template <int InputWidth, int OutputWidth>
std::optional<Plan> filter_grad_plan(const Convolution& shape, const cudaDeviceProp& card,
                                     cudaStream_t stream) {
  using Worker = FilterSummer<InputWidth, OutputWidth>;
  const auto layout =
      lay_out<Worker, FilterGrad>(shape, shape.padded_inputs() / InputWidth, 1, card);
  if (!layout) return std::nullopt;
  const int parts = int(layout->grid.blocks.x);
  const int elements = int(shape.filter_elements());
  const auto enqueue = [=](const Convolution& k, std::byte* workspace) {
    auto* partials = reinterpret_cast<float*>(workspace);
    launch(
        persistent_kernel<Worker, FilterGrad>, layout->grid, stream,
        FilterGrad{layout->marches, chunks_of(k.x, k.inputs), chunks_of(k.y, k.outputs), partials});
    merge<FinishFilter>(static_cast<float*>(k.w), {1, 1, elements}, parts, partials, stream);
  };
  return Plan{sizeof(float) * parts * elements,
              [=](const Convolution& k) { return std::bind_front(enqueue, k); }};
}

// Calls `use` with whichever of the widths the channels are. Empty if they are none.
template <int... Widths>
std::optional<Plan> with_width(int channels, const auto& use) {
  std::optional<Plan> plan;
  ((channels == Widths ? void(plan = use(std::integral_constant<int, Widths>())) : void()), ...);
  return plan;
}

bool is_plain(const Convolution& k) {
  return k.window.kernel == Index3{3, 3, 3} && k.window.dilation == Index3{1, 1, 1} &&
         k.fused.term_count == 0 && k.fused.epilogue.empty() && !k.fused.bias_grad;
}

}  // namespace

std::optional<Plan> plan_for(const Convolution& k, const cudaDeviceProp& card,
                             cudaStream_t stream) {
  const bool is_hopper = card.major == 9 && card.minor == 0;
  if (!is_hopper || !is_plain(k) || !std::has_single_bit(unsigned(k.padded_inputs())))
    return std::nullopt;
  const int narrowed = std::min(k.padded_inputs(), 32);  // where blocks share out 64 inputs
  return with_width<16, 32>(
      k.padded_outputs(), [&]<int Outputs>(std::integral_constant<int, Outputs>) {
        if (k.pass == Pass::forward) {
          return with_width<8, 16, 32, 64>(k.padded_inputs(), [&](auto inputs) {
            return correlation_plan<decltype(inputs)::value, Outputs>(k, card, stream);
          });
        }
        if (k.pass == Pass::input_grad) {
          return with_width<16, 32>(narrowed, [&](auto inputs) {
            return correlation_plan<Outputs, decltype(inputs)::value>(k, card, stream);
          });
        }
        return with_width<8, 16, 32>(narrowed, [&](auto inputs) {
          return filter_grad_plan<decltype(inputs)::value, Outputs>(k, card, stream);
        });
      });
}

}  // namespace ingot::cuda::hopper
