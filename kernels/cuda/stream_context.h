// A stream, with the libraries' handles and the plans that belong to it.
#pragma once

#include "kernels/cuda/conv/planner.h"
#include "kernels/cuda/own_kernels.h"

namespace ingot::cuda {

class StreamContext {
 public:
  StreamContext(const cudaDeviceProp& card, const DeviceOptions& options)
      : stream_(make_stream()), convolutions_(stream(), card, options) {}

  cudaStream_t stream() const { return stream_.get(); }

  const ConvolutionPlanner& convolutions() const { return convolutions_; }

  Launch prepare(const kernels::KernelCall& call, const PrepareOptions& options) {
    if (const auto* k = call.get_if<kernels::Convolution>())
      return convolutions_.prepare(*k, options);
    return prepare_own_kernel(call, stream());
  }

  // The kernel runs as a branch of `main`. In a captured graph, the two events become its edges.
  Launch prepare_branch(const kernels::KernelCall& call, const PrepareOptions& options,
                        cudaStream_t main) {
    Launch launch = prepare(call, options);
    const std::shared_ptr fork = make_event(cudaEventDisableTiming);
    const std::shared_ptr join = make_event(cudaEventDisableTiming);
    launch.enqueue = [=, side = stream(), work = std::move(launch.enqueue)](std::byte* workspace) {
      INGOT_CHECK(cudaEventRecord(fork.get(), main));
      INGOT_CHECK(cudaStreamWaitEvent(side, fork.get(), 0));
      work(workspace);
      INGOT_CHECK(cudaEventRecord(join.get(), side));
    };
    launch.wait = [=] { INGOT_CHECK(cudaStreamWaitEvent(main, join.get(), 0)); };
    return launch;
  }

 private:
  Stream stream_;
  ConvolutionPlanner convolutions_;
};

}  // namespace ingot::cuda
