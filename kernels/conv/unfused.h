// Runs the parts of a fused convolution that its plan cannot do, as separate kernels.
#pragma once

#include <vector>

#include "kernels/conv/convolution.h"
#include "kernels/core/device.h"
#include "kernels/elementwise/elementwise.h"

namespace ingot::kernels {

// Returns the kernels that must follow a plan that fuses everything but the norm statistics.
inline std::vector<KernelCall> statistics_of(const Convolution& k) {
  if (!k.fused.statistics) return {};
  return {*k.fused.statistics};
}

// Returns the kernels that must follow a plan that fuses nothing. With a depth-to-space, the kernel
// that rearranges y adds the bias, so it is not listed here.
inline std::vector<KernelCall> remainder_of(const Convolution& k) {
  const Convolution::Fused& fused = k.fused;
  const int64_t output_rows = k.samples * volume(k.output_size());
  std::vector<KernelCall> list;
  if (fused.bias_grad) {
    list.emplace_back(
        ChannelSum{k.dtype, k.y_rows(), k.y_channels(), fused.bias_grad, Rows{k.y, k.y_pitch()}});
  }
  const bool forward = k.pass == Convolution::Pass::forward;
  for (int i = 0; i < fused.term_count; ++i) list.emplace_back(k.term(i));
  if (!fused.epilogue.empty() && !fused.depth_to_space) {
    void* result = forward ? k.y : k.x;
    list.emplace_back(ApplyEpilogue{k.dtype, forward ? output_rows : k.samples * volume(k.size),
                                    forward ? k.padded_outputs() : k.padded_inputs(), result,
                                    result, fused.epilogue});
  }
  if (fused.statistics) list.emplace_back(*fused.statistics);
  return list;
}

// Returns a launch that runs `sums` and then each kernel of `rest`, in one shared workspace.
Launch with_remainder(Launch sums, const std::vector<KernelCall>& rest, const auto& prepare) {
  for (const KernelCall& kernel : rest) {
    Launch next = prepare(kernel);
    sums.workspace_bytes = std::max(sums.workspace_bytes, next.workspace_bytes);
    sums.enqueue = [first = std::move(sums.enqueue),
                    second = std::move(next.enqueue)](std::byte* workspace) {
      first(workspace);
      second(workspace);
    };
  }
  return sums;
}

}  // namespace ingot::kernels
