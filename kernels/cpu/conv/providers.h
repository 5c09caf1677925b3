// The CPU's implementations of convolution. The first that supports a shape computes it. The choice
// is never made by timing, so a run repeats to the bit.
#pragma once

#include "kernels/conv/convolution.h"
#include "kernels/core/device.h"
#include "kernels/cpu/thread_pool.h"

namespace ingot::cpu {

// Computes the sums alone. The device runs any fused work after them: see conv/unfused.h.
struct ConvProvider {
  std::string_view name;
  bool (*supports)(const kernels::Convolution& k);
  Launch (*prepare)(const kernels::Convolution& k, ThreadPool& pool);
};

Launch prepare_pointwise(const kernels::Convolution& k, ThreadPool& pool);
Launch prepare_direct(const kernels::Convolution& k, ThreadPool& pool);
Launch prepare_direct_wgrad(const kernels::Convolution& k, ThreadPool& pool);

// A pointwise convolution is a matrix product, and goes to Eigen. The others are direct: at a
// segmentation network's widths, im2col would cost more than the arithmetic.
inline constexpr std::array kConvProviders{
    ConvProvider{"pointwise", [](const kernels::Convolution& k) { return k.window.pointwise(); },
                 prepare_pointwise},
    ConvProvider{"direct", [](const kernels::Convolution& k) { return !k.accumulates; },
                 prepare_direct}};

// Tests name a `preferred` provider, which then goes before the others.
inline Launch prepare_convolution(const kernels::Convolution& k, ThreadPool& pool,
                                  std::string_view preferred = {}) {
  if (k.dtype != DType::f32) throw std::invalid_argument("the CPU computes only in float32");
  const ConvProvider* chosen = nullptr;
  for (const ConvProvider& provider : kConvProviders) {
    if (provider.supports(k) && (!chosen || provider.name == preferred)) chosen = &provider;
  }
  if (!chosen) throw std::logic_error("no provider supports this convolution");
  Launch launch = chosen->prepare(k, pool);
  launch.plan = chosen->name;
  return launch;
}

}  // namespace ingot::cpu
