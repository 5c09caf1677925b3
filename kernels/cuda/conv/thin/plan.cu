// Picks the thin kernel for a shape, and sizes its grid.
#include "kernels/cuda/conv/thin/correlation.cuh"
#include "kernels/cuda/conv/thin/plan.h"
#include "kernels/cuda/conv/thin/wgrad.cuh"

namespace ingot::cuda::thin {
namespace {

using kernels::Convolution;
using Pass = Convolution::Pass;

bool keeps_size(const ConvGeometry& window) {
  for (int a = 0; a < 3; ++a) {
    if (window.stride[a] != 1 || window.padding[a] != window.kernel[a] / 2 * window.dilation[a])
      return false;
  }
  return true;
}

// The kernels index voxels with an int, including the halo and prefetches outside the volume.
bool fits_int_indices(const Convolution& k) {
  const double margin = 2.0 * std::ranges::max(k.window.dilation);
  return (k.samples * double(k.size[0]) + (kPrefetchedSlices + 2) * margin + kTileWidth) *
             k.size[1] * k.size[2] <
         INT32_MAX;
}

bool can_fuse(const Convolution& k) {
  const auto narrow = [](const Convolution::Term& term) { return term.channels <= kMaxWidth; };
  return !k.accumulates && (!k.fused.epilogue.key || k.window.pointwise()) &&
         std::all_of(k.fused.terms.begin(), k.fused.terms.begin() + k.fused.term_count, narrow);
}

// Describes a tensor with `pitch` values per stored voxel, in which each logical voxel spans a
// `block` of stored ones. `address_of` maps a pack's first channel to its address.
Tensor tensor_of(const Convolution& k, int channels, int pitch, const Index3& block,
                 const auto& address_of) {
  Tensor tensor{};
  tensor.channels = round_up(channels, kChannelPack);
  for (int first = 0; Bf16*& pack : tensor.packs) {
    pack = address_of(first < channels ? first : 0);
    first += kChannelPack;
  }
  int64_t bytes = pitch * int64_t{sizeof(Bf16)};
  for (int a = 2; a >= 0; --a) {
    tensor.voxel_strides[a] = bytes * block[a];
    bytes = tensor.voxel_strides[a] * k.size[a];
  }
  tensor.slice_stride = tensor.voxel_strides[0] * k.window.dilation[0];
  tensor.row_stride = tensor.voxel_strides[1] * k.window.dilation[1];
  tensor.shift_stride = tensor.voxel_strides[2] * k.window.dilation[2];
  tensor.half_stride = tensor.voxel_strides[2] * (kTileWidth / 2);
  return tensor;
}

Tensor dense(const Convolution& k, void* data, int channels) {
  return tensor_of(k, channels, round_up(channels, kChannelPack), {1, 1, 1},
                   [&](int channel) { return static_cast<Bf16*>(data) + channel; });
}

Tensor x_of(const Convolution& k) {
  if (!k.fused.second_half) return dense(k, k.x, k.inputs);
  const int half = k.inputs / 2;
  return tensor_of(k, k.inputs, half, {1, 1, 1}, [&](int channel) {
    return static_cast<Bf16*>(channel < half ? k.x : *k.fused.second_half) + channel % half;
  });
}

Tensor y_of(const Convolution& k) {
  const Index3 block = k.block();
  const Index3 fine{k.size[0] * block[0], k.size[1] * block[1], k.size[2] * block[2]};
  return tensor_of(k, k.outputs, k.y_pitch(), block, [&](int channel) {
    const int64_t row = flatten(unflatten(channel / k.y_channels(), block), fine);
    return static_cast<Bf16*>(k.y) + row * k.y_pitch() + channel % k.y_channels();
  });
}

Correlation correlation_of(const Convolution& k, const Marches& marches) {
  const bool forward = k.pass == Pass::forward;
  const kernels::Epilogue& epilogue = k.fused.epilogue;
  Correlation c{marches,
                !forward,
                {forward ? x_of(k) : y_of(k), static_cast<const Bf16*>(k.w)},
                k.fused.term_count,
                {},
                forward ? y_of(k) : x_of(k),
                epilogue,
                epilogue.gate ? intptr_t(epilogue.gate) - intptr_t(forward ? k.y : k.x) : 0,
                forward ? k.y_channels() : k.padded_inputs()};
  for (int i = 0; i < c.term_count; ++i) {
    const Convolution::Term& term = k.fused.terms[i];
    c.terms[i] = {dense(k, term.source, term.channels), static_cast<const Bf16*>(term.filter)};
  }
  return c;
}

template <class Worker>
std::optional<Plan> correlation_plan(const Convolution& shape, const cudaDeviceProp& card,
                                     cudaStream_t stream) {
  const auto kernel = correlation_kernel<Worker>;
  const Correlation c = correlation_of(shape, {});
  const size_t shared_bytes = Worker::shared_bytes(c);
  const int resident = resident_blocks(kernel, kCorrelationThreads, shared_bytes, card);
  if (resident == 0) return std::nullopt;
  const int sets = ceil_div(c.result.channels, kMaxWidth);
  const Partition partition =
      partition_work(shape, kRows, resident, sets, kCorrelationThreads / kWarpLanes);
  const Grid grid{dim3(partition.blocks, sets), kCorrelationThreads, shared_bytes};
  const auto enqueue = [=](const Convolution& k, std::byte* /*workspace*/) {
    launch(kernel, grid, stream, correlation_of(k, partition.marches));
  };
  return Plan{0, enqueue};
}

template <int KD, int KH, int KW, int InputWidth, int OutputWidth>
std::optional<Plan> wgrad_plan(const Convolution& shape, const cudaDeviceProp& card,
                               cudaStream_t stream) {
  using Worker = WgradWorker<KD, KH, KW, InputWidth, OutputWidth>;
  const auto kernel = wgrad_kernel<Worker>;
  const int inputs = ceil_div(shape.inputs, InputWidth);
  const int outputs = ceil_div(shape.outputs, OutputWidth);
  const Partition partition =
      partition_work(shape, kRows, resident_blocks(kernel, kWgradThreads, 0, card),
                     inputs * outputs, Worker::kWarpSets);
  const PartialSums sums = PartialSums::of(shape, partition.blocks);
  const auto enqueue = [=](const Convolution& k, std::byte* workspace) {
    launch(kernel, {dim3(partition.blocks, inputs, outputs), kWgradThreads}, stream,
           Wgrad{partition.marches, x_of(k), y_of(k), sums.in(workspace)});
    merge_parts(sums.in(workspace), k, stream);
  };
  return Plan{sums.bytes(), enqueue};
}

// Calls `use` with the narrowest of the widths that holds the channels, or else the widest.
template <int MinWidth, int MaxWidth>
auto with_width(int channels, const auto& use) {
  if constexpr (MinWidth < MaxWidth) {
    if (channels > MinWidth) return with_width<2 * MinWidth, MaxWidth>(channels, use);
  }
  return use(std::integral_constant<int, MinWidth>());
}

template <int KD, int KH, int KW>
std::optional<Plan> plan_with_window(const Convolution& k, const cudaDeviceProp& card,
                                     cudaStream_t stream) {
  if (k.pass == Pass::wgrad) {
    constexpr int kMaxWgradWidth = KD * KH == 1 ? kMaxWidth : 16;  // limited by registers
    return with_width<8, kMaxWgradWidth>(k.inputs, [&]<class Inputs>(Inputs) {
      return with_width<16, kMaxWgradWidth>(k.outputs, [&]<class Outputs>(Outputs) {
        return wgrad_plan<KD, KH, KW, Inputs::value, Outputs::value>(k, card, stream);
      });
    });
  }
  const bool forward = k.pass == Pass::forward;
  return with_width<8, kMaxWidth>(forward ? k.inputs : k.outputs, [&]<class Sources>(Sources) {
    return with_width<16, kMaxWidth>(forward ? k.outputs : k.inputs, [&]<class Results>(Results) {
      using General = Correlator<KD, KH, KW, Sources::value, Results::value, false>;
      // A pointwise kernel is memory-bound, so a separate Plain variant would gain nothing.
      using Plain = Correlator<KD, KH, KW, Sources::value, Results::value, (KD > 1)>;
      return k.fused.term_count > 0 || k.fused.epilogue.gate
                 ? correlation_plan<General>(k, card, stream)
                 : correlation_plan<Plain>(k, card, stream);
    });
  });
}

}  // namespace

bool supports(const Convolution& k) {
  const auto [depth, height, width] = k.window.kernel;
  return k.dtype == DType::bf16 && k.y_channels() <= kMaxWidth && k.outputs <= kMaxChannels &&
         k.inputs <= 2 * kMaxWidth && depth == height && (depth == 1 || depth == 3) &&
         (width == 1 || width == depth) && keeps_size(k.window) && fits_int_indices(k) &&
         can_fuse(k);
}

std::optional<Plan> plan_for(const Convolution& k, const cudaDeviceProp& card,
                             cudaStream_t stream) {
  if (k.window.kernel == Index3{3, 3, 3}) return plan_with_window<3, 3, 3>(k, card, stream);
  if (k.window.kernel == Index3{3, 3, 1}) return plan_with_window<3, 3, 1>(k, card, stream);
  return plan_with_window<1, 1, 1>(k, card, stream);
}

}  // namespace ingot::cuda::thin
