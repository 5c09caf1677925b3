// A stand-in for the CUDA runtime's streams, events and graphs. A wait runs only the work that it
// must, so a missing wait between two streams gives a wrong result.
#include <algorithm>
#include <deque>
#include <memory>
#include <set>
#include <thread>

#include "tests/emulated_gpu/stream.h"

using ingot::emulated::Task;

// NOLINTBEGIN(readability-identifier-naming): CUDA's headers declare these names.
struct CUgraph_st {
  cudaStream_t first_stream;
  std::vector<Task> work;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  int gpu = ingot::emulated::current_gpu();
  std::thread::id owner = std::this_thread::get_id();
  std::deque<Task> pending;
  bool advancing = false;
  CUgraph_st* capture = nullptr;
  // Captured work joins the graph only once the capture's first stream waits for it.
  std::deque<Task> unjoined;
  size_t joined = 0;

  void join_until(size_t count) {
    for (; joined < count; ++joined, unjoined.pop_front())
      capture->work.push_back(std::move(unjoined.front()));
  }
  size_t captured() const { return joined + unjoined.size(); }
};
struct CUevent_st {
  struct Mark {
    cudaStream_t stream;
    CUgraph_st* capture;
    size_t captured;
    double time = -1;
  };
  std::shared_ptr<Mark> mark;
};
// NOLINTEND(readability-identifier-naming)

namespace ingot::emulated {
namespace {

std::set<cudaStream_t>& streams() {
  static std::set<cudaStream_t> all;
  return all;
}

double clock_milliseconds = 0;

// Runs the stream's next task. Returns false if there is none, or it is blocked.
bool advance(cudaStream_t stream) {
  if (stream->pending.empty() || stream->advancing) return false;
  stream->advancing = true;
  const bool done = stream->pending.front().try_run();
  stream->advancing = false;
  if (done) stream->pending.pop_front();
  return done;
}

bool try_to_finish(cudaStream_t stream) {
  const Lock lock;
  expect(!stream->capture || stream->owner != std::this_thread::get_id(),
         "nothing may wait, allocate or free during a capture");
  while (advance(stream)) {
  }
  if (stream->pending.empty()) return true;
  // The stream is blocked in an all-reduce, so advance the other GPUs' streams until they join it.
  for (cudaStream_t other : streams()) {
    while (other->gpu != stream->gpu && advance(other)) {
    }
  }
  return false;
}

void finish(cudaStream_t stream) {
  while (!try_to_finish(stream)) std::this_thread::yield();
}

void finish_this_gpu() {
  const auto all_idle = [] {
    const Lock lock;
    return std::ranges::count_if(streams(), [](cudaStream_t s) {
             return s->gpu == current_gpu() && !try_to_finish(s);
           }) == 0;
  };
  while (!all_idle()) std::this_thread::yield();
}

}  // namespace

std::recursive_mutex& Lock::mutex() {
  static std::recursive_mutex instance;
  return instance;
}

void enqueue(cudaStream_t stream, Task task) {
  const Lock lock;
  expect(streams().contains(stream) && stream->gpu == current_gpu(),
         "work goes to a stream of this thread's GPU");
  if (stream->capture) {
    stream->unjoined.push_back(std::move(task));
    if (stream == stream->capture->first_stream) stream->join_until(stream->captured());
  } else {
    ++ingot_emulated_controls.direct_launches;
    stream->pending.push_back(std::move(task));
  }
}

void advance_clock(float milliseconds) { clock_milliseconds += milliseconds; }

void enqueue(cudaStream_t stream, std::function<void()> work, float milliseconds) {
  enqueue(stream, Task{[work = std::move(work), milliseconds] {
            advance_clock(milliseconds);
            ++ingot_emulated_controls.operations_run;
            if (ingot_emulated_controls.runs_kernels) work();
            return true;
          }});
}

bool is_capturing(cudaStream_t stream) { return stream->capture != nullptr; }

void finish_before_allocating() {
  const auto forbidden = [] {
    const Lock lock;
    return std::ranges::any_of(streams(), [](cudaStream_t stream) {
      return std::ranges::any_of(stream->pending, [](const Task& task) {
        return task.forbids_allocation && task.forbids_allocation();
      });
    });
  };
  // An abort on another thread may be just about to end the collective.
  for (int waited = 0; forbidden(); ++waited) {
    expect(waited < 10'000, "nothing is allocated or freed while any rank is in a collective");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  finish_this_gpu();
}

}  // namespace ingot::emulated

using namespace ingot::emulated;

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return *least = 0, *greatest = -5, cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) {
  const Lock lock;
  streams().insert(*stream = new CUstream_st);
  ingot_emulated_controls.newest_stream = *stream;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, 0);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  finish_this_gpu();
  const Lock lock;
  streams().erase(stream);
  return delete stream, cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return try_to_finish(stream) ? sticky_error().load() : cudaErrorNotReady;
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (stream) finish(stream);
  return sticky_error();
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return *event = new CUevent_st, cudaSuccess;
}
cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return finish(event->mark->stream), sticky_error();
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const Lock lock;
  event->mark = std::make_shared<CUevent_st::Mark>(
      CUevent_st::Mark{stream, stream->capture, stream->captured()});
  if (!stream->capture)
    stream->pending.push_back(
        {[mark = event->mark] { return mark->time = clock_milliseconds, true; }});
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  const Lock lock;
  const auto mark = event->mark;
  expect(!stream->capture || stream->capture == mark->capture,
         "a capture waits only for its own work");
  if (mark->capture) {
    stream->capture = mark->capture;
    mark->stream->join_until(mark->captured);
    return cudaSuccess;
  }
  stream->pending.push_back({[mark] {
    while (mark->time < 0 && advance(mark->stream)) {
    }
    return mark->time >= 0;
  }});
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop) {
  const Lock lock;
  *milliseconds = float(stop->mark->time - start->mark->time);
  return start->mark->time < 0 || stop->mark->time < 0 ? cudaErrorNotReady : cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  const Lock lock;
  expect(!stream->capture, "captures do not nest");
  return stream->capture = new CUgraph_st{stream, {}}, cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const Lock lock;
  if (!stream->capture) return cudaErrorIllegalState;
  *graph = stream->capture;
  for (cudaStream_t member : streams()) {
    if (member->capture != *graph) continue;
    expect(member->unjoined.empty(), "every stream of a capture rejoins its first");
    member->capture = nullptr;
  }
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* replay, cudaGraph_t graph,
                                          unsigned long long) {
  return *replay = new CUgraphExec_st{*graph}, cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t replay, cudaStream_t stream) {
  const Lock lock;
  expect(!stream->capture, "a graph is not launched during a capture");
  ++ingot_emulated_controls.graph_launches;
  stream->pending.insert(stream->pending.end(), replay->work.begin(), replay->work.end());
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete graph, cudaSuccess; }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t replay) { return delete replay, cudaSuccess; }
