// A wrong plan raises no error; it only trains a worse model. So before a plan can be chosen, it
// runs on random operands and is compared with plain sums. It is timed on the same operands.
#pragma once

#include <cuda_runtime_api.h>

#include <span>

#include "kernels/cuda/conv/plan.h"

namespace ingot::cuda::trial {

// Holds random operands for one shape. The program's real tensors are never touched.
class Trial {
 public:
  // Operands go in `scratch` as far as they fit, so that a trial seldom raises peak memory.
  Trial(const kernels::Convolution& shape, std::span<std::byte> scratch, cudaStream_t stream);

  // Returns the convolution, pointing at the trial's operands.
  const kernels::Convolution& convolution() const { return k_; }
  // Fills the operands and calls `enqueue`, which must compute convolution(). Returns what is wrong
  // with the result, or an empty string.
  std::string fault_of(const std::function<void()>& enqueue) const;

 private:
  struct Buffer {
    void* data;
    DType dtype;
    int64_t elements;
    float mean;  // of the random values; NaN marks a buffer that the plan must write
  };

  void* take(size_t bytes);
  void* add_buffer(DType dtype, int64_t elements, float mean);
  void fill() const;
  std::string fault_in_result() const;
  std::string fault_in_statistics() const;
  std::string fault_in_bias_grad() const;
  std::vector<float> run_unfused(const kernels::KernelCall& kernel, size_t count) const;

  cudaStream_t stream_;
  std::span<std::byte> scratch_;
  std::vector<std::shared_ptr<std::byte>> allocations_;
  std::vector<Buffer> buffers_;  // the result comes first
  kernels::Convolution k_;
  int shares_;  // partial sums per sampled value
  void *sums_, *comparisons_;
  int* has_nan_;
  float* unfused_;  // the statistics or bias gradient, as the unfused kernel computes them
};

}  // namespace ingot::cuda::trial
