// Emulated streams and device memory, shared by the stand-ins for the CUDA libraries.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "tests/emulated_gpu/controls.h"

extern "C" [[gnu::visibility("default")]] ingot::emulated::Controls ingot_emulated_controls;

namespace ingot::emulated {

// Held by every stand-in while it looks at shared state or runs work, so GPUs take turns.
class Lock {
 private:
  static std::recursive_mutex& mutex();
  std::scoped_lock<std::recursive_mutex> held_{mutex()};
};

int& current_gpu();

// A kernel's fault, such as an illegal address. Once it is set, waits, copies and allocations
// return it until the process ends.
std::atomic<cudaError_t>& sticky_error();

struct Task {
  std::function<bool()> try_run;  // returns false if the task is still blocked
  std::function<bool()> forbids_allocation = {};
};

void enqueue(cudaStream_t stream, Task task);
bool is_capturing(cudaStream_t stream);
void finish_before_allocating();

// Work runs only when something waits for it, so a missing wait gives a wrong result. Events read a
// clock that each piece of work advances by `milliseconds`.
void enqueue(cudaStream_t stream, std::function<void()> work, float milliseconds = 0.001F);

void advance_clock(float milliseconds);

// Aborts with a message if `holds` is false, where the real library's behaviour would be undefined.
void expect(bool holds, const char* requirement);

std::vector<float> read_floats(const void* from, size_t count, bool bf16);
void write_floats(void* to, const std::vector<float>& values, bool bf16);

}  // namespace ingot::emulated
