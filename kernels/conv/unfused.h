// How a fused convolution runs on a plan that cannot do all of it.
#pragma once

#include <vector>

#include "kernels/conv/convolution.h"
#include "kernels/core/device.h"
#include "kernels/elementwise/elementwise.h"

namespace ingot::kernels {

// What must follow a plan that does all but the statistics.
inline std::vector<KernelCall> statistics_of(const Convolution& k) {
  if (!k.fused.statistics) return {};
  return {*k.fused.statistics};
}

// What must follow a plan that does only the sums. The bias of a spread y is added as it is spread.
inline std::vector<KernelCall> remainder_of(const Convolution& k) {
  const Convolution::Fused& fused = k.fused;
  const int64_t output_rows = k.samples * volume(k.output_size());
  std::vector<KernelCall> list;
  if (fused.bias_grad) {
    list.emplace_back(
        ChannelSum{k.dtype, k.y_rows(), k.y_channels(), fused.bias_grad, Rows{k.y, k.y_pitch()}});
  }
  const bool forward = k.pass == Convolution::Pass::forward;
  for (int i = 0; i < fused.term_count; ++i) {
    const auto [source, filter, channels] = fused.terms[i];
    Convolution term = forward
                           ? Convolution{k.pass,   k.dtype,   {},     k.samples, k.output_size(),
                                         channels, k.outputs, source, filter,    k.y}
                           : Convolution{k.pass,   k.dtype,  {},  k.samples, k.size,
                                         k.inputs, channels, k.x, filter,    source};
    term.accumulates = true;
    list.emplace_back(term);
  }
  if (!fused.epilogue.empty() && !fused.spread) {
    void* result = forward ? k.y : k.x;
    list.emplace_back(ApplyEpilogue{k.dtype, forward ? output_rows : k.samples * volume(k.size),
                                    forward ? k.padded_outputs() : k.padded_inputs(), result,
                                    result, fused.epilogue});
  }
  if (fused.statistics) list.emplace_back(*fused.statistics);
  return list;
}

// `sums`, and then the rest as `prepare` gives it.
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
