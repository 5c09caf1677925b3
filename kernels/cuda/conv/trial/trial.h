// A wrong plan raises no error: it only trains a worse model. So each plan is run on random
// operands, and compared with plain sums, before it may be chosen. It is timed on those too.
#pragma once

#include <cuda_runtime_api.h>

#include <span>

#include "kernels/cuda/conv/plan.h"

namespace ingot::cuda::trial {

// Operands for one shape. The program's own may hold weights or data, and are never touched.
class Trial {
 public:
  // They lie in `scratch` as far as they fit, so that a trial needs little more than the program.
  Trial(const kernels::Convolution& shape, std::span<std::byte> scratch, cudaStream_t stream);

  // With the addresses of these operands.
  const kernels::Convolution& convolution() const { return k_; }
  // Fills the operands and calls `enqueue`, which must compute that convolution. Says what is wrong
  // with the result, or else is empty.
  std::string fault_of(const std::function<void()>& enqueue) const;

 private:
  struct Buffer {
    void* data;
    DType dtype;
    int64_t elements;
    float mean;  // of its random values; NaN for one that the plan must write
  };

  void* take(size_t bytes);
  void* add_buffer(DType dtype, int64_t elements, float mean);
  void fill() const;
  std::string fault_in_result() const;
  std::string fault_in_statistics() const;
  std::string fault_in_bias_grad() const;
  std::vector<float> computed_apart(const kernels::KernelCall& kernel, size_t count) const;

  cudaStream_t stream_;
  std::span<std::byte> scratch_;
  std::vector<std::shared_ptr<std::byte>> allocations_;
  std::vector<Buffer> buffers_;  // the result comes first
  kernels::Convolution k_;
  int shares_;  // that each sampled value is summed in
  void *sums_, *verdicts_;
  int* has_nan_;
  float* apart_;  // for what a plan fuses, as a kernel of its own computes it
};

}  // namespace ingot::cuda::trial
