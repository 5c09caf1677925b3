// A stream, with the libraries' handles and the plans that belong to it.
#pragma once

#include "kernels/catalog.h"
#include "kernels/cuda/convolution_planner.h"
#include "kernels/cuda/own_kernels.h"

namespace ingot::cuda {

class Queue {
 public:
  Queue(const cudaDeviceProp& card, const DeviceOptions& options)
      : stream_(make_stream()), convolutions_(stream(), card, options) {}

  cudaStream_t stream() const { return stream_.get(); }

  const ConvolutionPlanner& convolutions() const { return convolutions_; }

  Launch prepare(const kernels::Kernel& kernel) {
    if (std::holds_alternative<kernels::Convolution>(kernel.arguments))
      return convolutions_.prepare(kernel);
    return prepare_own_kernel(kernel, stream());
  }

  // As a branch of `main`. In a capture the events become the edges of the graph.
  Launch prepare_beside(const kernels::Kernel& kernel, cudaStream_t main) {
    Launch launch = prepare(kernel);
    const std::shared_ptr fork = make_event(cudaEventDisableTiming);
    const std::shared_ptr join = make_event(cudaEventDisableTiming);
    launch.enqueue = [=, side = stream(), work = std::move(launch.enqueue)](std::byte* workspace) {
      INGOT_CHECK(cudaEventRecord(fork.get(), main));
      INGOT_CHECK(cudaStreamWaitEvent(side, fork.get(), 0));
      work(workspace);
      INGOT_CHECK(cudaEventRecord(join.get(), side));
    };
    launch.await = [=] { INGOT_CHECK(cudaStreamWaitEvent(main, join.get(), 0)); };
    return launch;
  }

 private:
  Stream stream_;
  ConvolutionPlanner convolutions_;
};

}  // namespace ingot::cuda
