#pragma once

#include "kernels/convolution.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/device.h"

namespace ingot::cpu {

Launch prepare_pointwise(const kernels::Convolution& k, ThreadPool& pool);
Launch prepare_direct_forward(const kernels::Convolution& k, ThreadPool& pool);
Launch prepare_direct_input_grad(const kernels::Convolution& k, ThreadPool& pool);
Launch prepare_direct_filter_grad(const kernels::Convolution& k, ThreadPool& pool);

// A pointwise convolution is a matrix product, and goes to Eigen. The others are direct: at a
// segmentation network's widths, unfolding the input would cost more than the arithmetic.
inline Launch prepare_convolution(const kernels::Convolution& k, ThreadPool& pool) {
  using Pass = kernels::Convolution::Pass;
  if (k.window.pointwise()) return prepare_pointwise(k, pool);
  if (k.pass == Pass::forward) return prepare_direct_forward(k, pool);
  if (k.pass == Pass::input_grad) return prepare_direct_input_grad(k, pool);
  return prepare_direct_filter_grad(k, pool);
}

}  // namespace ingot::cpu
