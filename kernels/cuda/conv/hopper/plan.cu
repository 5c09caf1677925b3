// Picks the Hopper kernel for a shape, sizes its grid, and reduces its blocks' partial sums.
#include <bit>

#include "kernels/cuda/conv/hopper/correlation.cuh"
#include "kernels/cuda/conv/hopper/plan.h"
#include "kernels/cuda/conv/hopper/wgrad.cuh"
#include "kernels/cuda/skeletons.cuh"
#include "kernels/norm/norm_workers.h"

namespace ingot::cuda::hopper {
namespace {

using kernels::Convolution;
using kernels::Totals;
using Pass = Convolution::Pass;

// The unfused statistics kernel sums differences from one voxel's value, the pivot. A convolution
// cannot know that value in advance, so it sums raw values and this shifts them afterwards. A large
// mean then costs the variance some bits, but far fewer than storing y in bf16 does.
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

Chunks x_of(const Convolution& k) {
  const std::optional<void*>& second = k.fused.second_half;
  return {static_cast<const Chunk*>(k.x), static_cast<const Chunk*>(second.value_or(nullptr)),
          k.padded_inputs() / kChannelPack / (second ? 2 : 1)};
}

Chunks y_of(const Convolution& k) {
  return {static_cast<const Chunk*>(k.y), nullptr, k.padded_outputs() / kChannelPack};
}

struct Layout {
  Marches marches;
  Grid grid;
};

// Sizes the grid for blocks that run `warpgroups` marches at once. Empty if no block fits on an SM.
template <class Worker, class Problem>
std::optional<Layout> lay_out(const Convolution& k, int channel_sets, int warpgroups,
                              const cudaDeviceProp& card) {
  const int resident = resident_blocks(persistent_kernel<Worker, Problem>, kBlockThreads,
                                       Worker::kSharedBytes, card);
  if (resident == 0) return std::nullopt;
  const auto [marches, blocks] =
      thin::partition_work(k, kTileRows, resident, channel_sets, warpgroups);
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
           Correlation{layout->marches, !forward, forward ? x_of(k) : y_of(k),
                       static_cast<const Bf16*>(k.w), static_cast<Bf16*>(forward ? k.y : k.x),
                       results, moments});
    if (!statistics) return;
    launch(finish_channels_kernel<FinishStatistics, kernels::NormStatistics>,
           {dim3(results / kChannelPack, k.samples), kThreads}, stream, *statistics,
           ChannelGrid{statistics->extent, 0, 0, 0, warps / k.samples}, moments);
  };
  return Plan{shape.fused.statistics ? sizeof(float) * warps * 2 * results : 0, enqueue};
}

template <int InputWidth, int OutputWidth>
std::optional<Plan> wgrad_plan(const Convolution& shape, const cudaDeviceProp& card,
                               cudaStream_t stream) {
  using Worker = WgradWorker<InputWidth, OutputWidth>;
  const auto layout = lay_out<Worker, Wgrad>(shape, shape.padded_inputs() / InputWidth, 1, card);
  if (!layout) return std::nullopt;
  const auto sums = thin::PartialSums::of(shape, int(layout->grid.blocks.x));
  const auto enqueue = [=](const Convolution& k, std::byte* workspace) {
    launch(persistent_kernel<Worker, Wgrad>, layout->grid, stream,
           Wgrad{layout->marches, x_of(k), y_of(k), sums.in(workspace)});
    thin::merge_parts(sums.in(workspace), k, stream);
  };
  return Plan{sums.bytes(), enqueue};
}

// Calls `use` with the width that equals `channels`. Returns nothing if no width does.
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
  const int narrowed = std::min(k.padded_inputs(), 32);  // 64 inputs are split over two blocks
  return with_width<16, 32>(
      k.padded_outputs(), [&]<int Outputs>(std::integral_constant<int, Outputs>) {
        if (k.pass == Pass::forward) {
          return with_width<8, 16, 32, 64>(k.padded_inputs(), [&](auto inputs) {
            return correlation_plan<decltype(inputs)::value, Outputs>(k, card, stream);
          });
        }
        if (k.pass == Pass::dgrad) {
          return with_width<16, 32>(narrowed, [&](auto inputs) {
            return correlation_plan<Outputs, decltype(inputs)::value>(k, card, stream);
          });
        }
        return with_width<8, 16, 32>(narrowed, [&](auto inputs) {
          return wgrad_plan<decltype(inputs)::value, Outputs>(k, card, stream);
        });
      });
}

}  // namespace ingot::cuda::hopper
