// Owning wrappers for the CUDA runtime's objects.
#pragma once

#include <type_traits>

#include "kernels/cuda/check.h"

namespace ingot::cuda {

template <auto Destroy>
struct Destroyer {
  void operator()(auto* handle) const { static_cast<void>(Destroy(handle)); }
};

template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;

Stream make_stream();
Event make_event(unsigned flags = cudaEventDefault);
std::shared_ptr<std::byte> allocate(size_t bytes);
// Polls until the stream is idle. It calls `check_peers`, which may throw, between polls.
void wait_for(cudaStream_t stream, const std::function<void()>& check_peers);
std::unique_ptr<DeviceTimer> make_event_timer(cudaStream_t stream);

// Captures what `work` enqueues on `stream` as a CUDA graph. Returns a function that launches it.
std::function<void()> capture(cudaStream_t stream, const std::function<void()>& work);

}  // namespace ingot::cuda
