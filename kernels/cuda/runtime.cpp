#include "kernels/cuda/runtime.h"

#include <algorithm>
#include <thread>

namespace ingot::cuda {
namespace {

using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;

class EventPair final : public DeviceTimer {
 public:
  explicit EventPair(cudaStream_t stream) : stream_(stream) {}

  void start() override { INGOT_CHECK(cudaEventRecord(start_.get(), stream_)); }
  void stop() override { INGOT_CHECK(cudaEventRecord(stop_.get(), stream_)); }
  double seconds() override {
    float milliseconds = 0;
    INGOT_CHECK(cudaEventSynchronize(stop_.get()));
    INGOT_CHECK(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()));
    return milliseconds / 1e3;
  }

 private:
  cudaStream_t stream_;
  Event start_ = make_event();
  Event stop_ = make_event();
};

}  // namespace

Stream make_stream() {
  cudaStream_t stream = nullptr;
  INGOT_CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return Stream(stream);
}

Event make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  INGOT_CHECK(cudaEventCreateWithFlags(&event, flags));
  return Event(event);
}

std::shared_ptr<std::byte> allocate(size_t bytes) {
  void* memory = nullptr;
  const cudaError_t allocation = cudaMalloc(&memory, std::max<size_t>(bytes, 1));
  if (allocation == cudaErrorMemoryAllocation) {
    static_cast<void>(cudaGetLastError());  // clears the error, or the next launch would report it
    throw OutOfMemory("the GPU cannot allocate " + std::to_string(bytes >> 20) + " MiB");
  }
  INGOT_CHECK(allocation);
  return {static_cast<std::byte*>(memory), Destroyer<cudaFree>()};
}

void wait_for(cudaStream_t stream, const std::function<void()>& check_peers) {
  cudaError_t state = cudaStreamQuery(stream);
  for (; state == cudaErrorNotReady; state = cudaStreamQuery(stream)) {
    check_peers();
    std::this_thread::yield();
  }
  INGOT_CHECK(state);
}

std::unique_ptr<DeviceTimer> make_event_timer(cudaStream_t stream) {
  return std::make_unique<EventPair>(stream);
}

std::function<void()> capture(cudaStream_t stream, const std::function<void()>& work) {
  cudaGraph_t captured = nullptr;
  // The default mode would forbid allocation in every other thread of the process as well.
  INGOT_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  try {
    work();
  } catch (...) {
    static_cast<void>(cudaStreamEndCapture(stream, &captured));
    static_cast<void>(cudaGetLastError());  // clears the error, or the next launch would report it
    const Graph discarded(captured);
    throw;
  }
  INGOT_CHECK(cudaStreamEndCapture(stream, &captured));
  const Graph graph(captured);
  cudaGraphExec_t instance = nullptr;
  // Without this flag, a captured all-reduce would lose its stream's high priority.
  INGOT_CHECK(cudaGraphInstantiateWithFlags(&instance, graph.get(),
                                            cudaGraphInstantiateFlagUseNodePriority));
  const std::shared_ptr<CUgraphExec_st> replay(instance, Destroyer<cudaGraphExecDestroy>());
  return [replay, stream] { INGOT_CHECK(cudaGraphLaunch(replay.get(), stream)); };
}

}  // namespace ingot::cuda
