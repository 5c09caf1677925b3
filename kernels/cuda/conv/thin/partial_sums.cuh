// Adds up the blocks' partial weight gradients in a fixed order, without atomics.
#pragma once

#include "kernels/conv/convolution.h"
#include "kernels/cuda/instructions.cuh"
#include "kernels/cuda/launch.cuh"

namespace ingot::cuda::thin {

// Each part holds a whole filter gradient, followed by each output channel's sum of dy.
struct PartialSums {
  int parts;
  int filter_elements;
  int outputs;
  float* values = nullptr;

  static PartialSums of(const kernels::Convolution& k, int parts) {
    return {parts, int(k.filter_elements()), k.padded_outputs()};
  }
  PartialSums in(std::byte* workspace) const {
    return {parts, filter_elements, outputs, reinterpret_cast<float*>(workspace)};
  }
  size_t bytes() const { return sizeof(float) * parts * (filter_elements + outputs); }
  HOST_DEVICE float* part(int index) const {
    return values + int64_t{index} * (filter_elements + outputs);
  }
};

constexpr int kMergingWarps = 8;

// A block reduces 32 values, one per lane, and divides the parts among its warps.
static __global__ __launch_bounds__(kMergingWarps* kWarpLanes) void merge_parts_kernel(
    const PartialSums sums, float* filter, float* bias, int bias_channels) {
  const int lane = int(threadIdx.x) % kWarpLanes, warp = int(threadIdx.x) / kWarpLanes;
  const int index = int(blockIdx.x) * kWarpLanes + lane;
  const int channel = index - sums.filter_elements;
  float total = 0;
  for (int part = warp; part < sums.parts && channel < bias_channels; part += kMergingWarps) {
    if (channel < 0) total += sums.part(part)[index];
    // Several outputs of a transposed convolution share one bias.
    for (int output = channel; output >= 0 && output < sums.outputs; output += bias_channels)
      total += sums.part(part)[sums.filter_elements + output];
  }
  __shared__ float shares[kMergingWarps][kWarpLanes];
  shares[warp][lane] = total;
  __syncthreads();
  if (warp != 0 || channel >= bias_channels) return;
  for (int other = 1; other < kMergingWarps; ++other) total += shares[other][lane];
  (channel < 0 ? filter[index] : bias[channel]) = total;
}

inline void merge_parts(const PartialSums& sums, const kernels::Convolution& k,
                        cudaStream_t stream) {
  const int bias_channels = k.fused.bias_grad ? k.y_channels() : 0;
  const Grid grid{dim3(ceil_div(sums.filter_elements + bias_channels, kWarpLanes)),
                  kMergingWarps * kWarpLanes};
  launch(merge_parts_kernel, grid, stream, sums, static_cast<float*>(k.w), k.fused.bias_grad,
         bias_channels);
}

}  // namespace ingot::cuda::thin
