// The CPU's implementations of convolution. The first one that supports a shape computes it. The
// choice never depends on timing, so runs are bitwise reproducible.
#pragma once

#include "kernels/conv/convolution.h"
#include "kernels/core/device.h"
#include "kernels/cpu/thread_pool.h"

namespace ingot::cpu {

// A provider computes only the plain convolution. Fused work follows it: see conv/unfused.h.
struct ConvProvider {
  std::string_view name;
  bool (*supports)(const kernels::Convolution& k);
  Launch (*prepare)(const kernels::Convolution& k, ThreadPool& pool);
};

Launch prepare_pointwise(const kernels::Convolution& k, ThreadPool& pool);
Launch prepare_direct(const kernels::Convolution& k, ThreadPool& pool);
Launch prepare_direct_wgrad(const kernels::Convolution& k, ThreadPool& pool);

// A pointwise convolution is a matrix product, so Eigen computes it. The others are direct, because
// at a segmentation network's channel counts im2col would cost more than the arithmetic.
inline constexpr std::array kConvProviders{
    ConvProvider{"pointwise", [](const kernels::Convolution& k) { return k.window.pointwise(); },
                 prepare_pointwise},
    ConvProvider{"direct", [](const kernels::Convolution& k) { return !k.accumulates; },
                 prepare_direct}};

// Tests name a `preferred` provider, which is then used for every shape that it supports.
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
