// cuDNN and cuBLASLt take only dense tensors. If x is the two halves of a concatenation, or y is
// the blocks of a transposed convolution, their plans run on a dense copy in the workspace. The
// copy is slow, so this is mainly a fallback for when our own kernels fail.
#pragma once

#include "kernels/cuda/conv/plan.h"
#include "kernels/cuda/own_kernels.h"
#include "kernels/layout/rearrange.h"

namespace ingot::cuda {

inline Plan with_dense_copy(const Plan& plan, const kernels::Convolution& shape,
                            cudaStream_t stream) {
  using kernels::Convolution;
  if (!shape.fused.second_half && !shape.fused.depth_to_space) return plan;
  const int64_t rows = shape.samples * volume(shape.size);
  const int channels = shape.fused.depth_to_space ? shape.padded_outputs() : shape.padded_inputs();
  const size_t copy_bytes = round_up(rows * channels * size_of(shape.dtype), size_t{256});

  const auto enqueue = [=](const Convolution& k, std::byte* workspace) {
    const auto run = [&](const auto& kernel) {
      prepare_own_kernel(kernel, stream).enqueue(nullptr);
    };
    const kernels::Rows copy{workspace, channels};
    Convolution dense = k;
    (k.fused.depth_to_space ? dense.y : dense.x) = copy.data;
    if (k.fused.second_half) {
      const int half = channels / 2;
      run(kernels::CopyChannels{k.dtype, rows, half, false, copy, 0, {k.x, half}, 0});
      run(kernels::CopyChannels{
          k.dtype, rows, half, true, copy, half, {*k.fused.second_half, half}, 0});
      return plan.enqueue(dense, workspace + copy_bytes);
    }
    const bool forward = k.pass == Convolution::Pass::forward;
    const kernels::ShuffleBlocks blocks{k.dtype,
                                        forward,
                                        k.samples,
                                        k.size,
                                        k.block(),
                                        k.y_channels(),
                                        copy,
                                        {k.y, k.y_pitch()},
                                        k.fused.epilogue.bias};
    if (!forward) run(blocks);
    plan.enqueue(dense, workspace + copy_bytes);
    if (forward) run(blocks);
  };
  return {copy_bytes + plan.workspace_bytes, enqueue};
}

}  // namespace ingot::cuda
