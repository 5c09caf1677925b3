// A stand-in for the CUDA runtime.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "kernels/dtype.h"
#include "tests/emulated_gpu/stream.h"

ingot::emulated::Controls ingot_emulated_controls;

using Work = std::vector<std::function<void()>>;

// NOLINTBEGIN(readability-identifier-naming): CUDA's headers declare these names.
struct CUstream_st {
  Work pending;
  std::optional<Work> captured;
};
struct CUevent_st {
  double time = -1;
};
struct CUgraph_st {
  Work work;
};
struct CUgraphExec_st : CUgraph_st {};
// NOLINTEND(readability-identifier-naming)

namespace ingot::emulated {
namespace {

struct Card {
  std::set<cudaStream_t> streams;
  std::map<const std::byte*, size_t> blocks;
  size_t used = 0;
  double clock = 0;
};

Card& card() {
  static Card instance;
  return instance;
}

void finish_all() {
  for (cudaStream_t stream : card().streams) {
    expect(!stream->captured, "nothing may wait, allocate or free during a capture");
    for (const auto& work : std::exchange(stream->pending, {})) work();
  }
}

bool on_device(const void* address, size_t bytes) {
  const auto* start = static_cast<const std::byte*>(address);
  const auto after = card().blocks.upper_bound(start);
  return after != card().blocks.begin() &&
         start + bytes <= std::prev(after)->first + std::prev(after)->second;
}

}  // namespace

void enqueue(cudaStream_t stream, std::function<void()> work, float milliseconds) {
  expect(card().streams.contains(stream), "work goes to a stream of our own");
  if (!stream->captured) ++ingot_emulated_controls.direct_launches;
  (stream->captured ? *stream->captured : stream->pending)
      .emplace_back([work = std::move(work), milliseconds] {
        card().clock += milliseconds;
        work();
      });
}

void expect(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "the emulated GPU was misused: %s\n", rule);
  std::abort();
}

std::vector<float> read_floats(const void* from, size_t count, bool bf16) {
  expect(on_device(from, count * (bf16 ? 2 : 4)), "an input lies in device memory");
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) {
    values[i] =
        bf16 ? float(static_cast<const Bf16*>(from)[i]) : static_cast<const float*>(from)[i];
  }
  return values;
}

void write_floats(void* to, const std::vector<float>& values, bool bf16) {
  expect(on_device(to, values.size() * (bf16 ? 2 : 4)), "an output lies in device memory");
  if (bf16) {
    std::ranges::transform(values, static_cast<Bf16*>(to), [](float value) { return Bf16(value); });
  } else {
    std::ranges::copy(values, static_cast<float*>(to));
  }
}

}  // namespace ingot::emulated

using namespace ingot::emulated;

const char* cudaGetErrorString(cudaError_t) { return "an emulated error"; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaSetDevice(int index) { return index == 0 ? cudaSuccess : cudaErrorInvalidDevice; }
cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaRuntimeGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  std::ranges::copy("Emulated GPU", properties->name);
  properties->major = 9;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *total = ingot_emulated_controls.memory_bytes;
  *free = *total - card().used;
  return cudaSuccess;
}

// New memory is full of NaNs, in float32 and bf16 alike.
cudaError_t cudaMalloc(void** memory, size_t bytes) {
  finish_all();
  if (card().used + bytes > ingot_emulated_controls.memory_bytes ||
      posix_memalign(memory, 256, bytes) != 0) {
    return cudaErrorMemoryAllocation;
  }
  std::memset(*memory, 0xFF, bytes);
  card().blocks[static_cast<std::byte*>(*memory)] = bytes;
  card().used += bytes;
  ++ingot_emulated_controls.allocations;
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  finish_all();
  card().used -= card().blocks.extract(static_cast<std::byte*>(memory)).mapped();
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  expect(bytes == 0 || (on_device(to, bytes) == (kind != cudaMemcpyDeviceToHost) &&
                        on_device(from, bytes) == (kind != cudaMemcpyHostToDevice)),
         "a copy goes the way that it says");
  enqueue(stream, [=] {
    std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
  });
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  expect(on_device(to, bytes), "a memset stays in device memory");
  enqueue(stream, [=] { std::memset(to, value, bytes); });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  card().streams.insert(*stream = new CUstream_st);
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  finish_all();
  card().streams.erase(stream);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t) { return finish_all(), cudaSuccess; }
cudaError_t cudaEventCreate(cudaEvent_t* event) { return *event = new CUevent_st, cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return finish_all(), delete event, cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return finish_all(), cudaSuccess; }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  expect(!stream->captured, "a captured event cannot be timed");
  event->time = -1;
  stream->pending.emplace_back([event] { event->time = card().clock; });
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop) {
  *milliseconds = float(stop->time - start->time);
  return start->time < 0 || stop->time < 0 ? cudaErrorNotReady : cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  expect(!stream->captured, "captures do not nest");
  stream->captured.emplace();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  if (!stream->captured) return cudaErrorIllegalState;
  *graph = new CUgraph_st{*std::move(stream->captured)};
  stream->captured.reset();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* replay, cudaGraph_t graph,
                                          unsigned long long) {
  *replay = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t replay, cudaStream_t stream) {
  expect(!stream->captured, "a graph is not launched during a capture");
  ++ingot_emulated_controls.graph_launches;
  stream->pending.insert(stream->pending.end(), replay->work.begin(), replay->work.end());
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete graph, cudaSuccess; }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t replay) { return delete replay, cudaSuccess; }
