// A stand-in for the CUDA runtime's devices and memory.
#include <cuda.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "kernels/core/dtype.h"
#include "tests/emulated_gpu/stream.h"

ingot::emulated::Controls ingot_emulated_controls;

namespace ingot::emulated {
namespace {

struct Block {
  size_t bytes;
  int gpu;
};

std::map<const std::byte*, Block>& blocks() {
  static std::map<const std::byte*, Block> all;
  return all;
}

size_t used_bytes() {
  size_t used = 0;
  for (const auto& [start, block] : blocks()) used += block.gpu == current_gpu() ? block.bytes : 0;
  return used;
}

bool on_device(const void* address, size_t bytes) {
  const auto* start = static_cast<const std::byte*>(address);
  const auto after = blocks().upper_bound(start);
  return after != blocks().begin() &&
         start + bytes <= std::prev(after)->first + std::prev(after)->second.bytes;
}

}  // namespace

int& current_gpu() {
  thread_local int index = 0;
  return index;
}

std::atomic<cudaError_t>& sticky_error() {
  static std::atomic<cudaError_t> error = cudaSuccess;
  return error;
}

void expect(bool holds, const char* requirement) {
  if (holds) return;
  std::fprintf(stderr, "the emulated GPU was misused: %s\n", requirement);
  std::abort();
}

std::vector<float> read_floats(const void* from, size_t count, bool bf16) {
  const Lock lock;
  expect(on_device(from, count * (bf16 ? 2 : 4)), "an input lies in device memory");
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) {
    values[i] =
        bf16 ? float(static_cast<const Bf16*>(from)[i]) : static_cast<const float*>(from)[i];
  }
  return values;
}

void write_floats(void* to, const std::vector<float>& values, bool bf16) {
  const Lock lock;
  expect(on_device(to, values.size() * (bf16 ? 2 : 4)), "an output lies in device memory");
  if (bf16) {
    std::ranges::transform(values, static_cast<Bf16*>(to), [](float value) { return Bf16(value); });
  } else {
    std::ranges::copy(values, static_cast<float*>(to));
  }
}

}  // namespace ingot::emulated

using namespace ingot::emulated;

const char* cudaGetErrorName(cudaError_t error) {
  if (error == cudaErrorIllegalAddress) return "cudaErrorIllegalAddress";
  return error == cudaErrorNoKernelImageForDevice ? "cudaErrorNoKernelImageForDevice" : "cudaError";
}
const char* cudaGetErrorString(cudaError_t) { return "an emulated error"; }
cudaError_t cudaGetLastError() { return sticky_error(); }
cudaError_t cudaGetDeviceCount(int* count) { return *count = kGpus, cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaRuntimeGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }

cudaError_t cudaSetDevice(int index) {
  if (index < 0 || index >= kGpus) return cudaErrorInvalidDevice;
  return current_gpu() = index, cudaSuccess;
}

// Each GPU has one context.
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long, cudaDriverEntryPointQueryResult*) {
  static std::array<char, kGpus> contexts;
  const auto get = +[](CUcontext* context) {
    return *context = reinterpret_cast<CUcontext>(&contexts[current_gpu()]), CUDA_SUCCESS;
  };
  const auto set = +[](CUcontext context) {
    return current_gpu() = int(reinterpret_cast<char*>(context) - contexts.data()), CUDA_SUCCESS;
  };
  const bool gets = name == std::string_view("cuCtxGetCurrent");
  expect(gets || name == std::string_view("cuCtxSetCurrent"), "the driver has the function");
  *function = gets ? reinterpret_cast<void*>(get) : reinterpret_cast<void*>(set);
  return cudaSuccess;
}

// The plug-in calls this form when it is built with CUDA older than 12.5.
cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* found) {
  return cudaGetDriverEntryPointByVersion(name, function, CUDART_VERSION, flags, found);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  const Lock lock;
  *attributes = {};
  if (!on_device(address, 1)) return cudaSuccess;
  attributes->type = cudaMemoryTypeDevice;
  attributes->device =
      std::prev(blocks().upper_bound(static_cast<const std::byte*>(address)))->second.gpu;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int index) {
  std::ranges::copy("Emulated GPU", properties->name);
  properties->uuid.bytes[0] = char(index);
  properties->major = ingot_emulated_controls.compute_capability / 10;
  properties->minor = ingot_emulated_controls.compute_capability % 10;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const Lock lock;
  *total = ingot_emulated_controls.memory_bytes;
  *free = *total - used_bytes();
  return cudaSuccess;
}

// New memory is full of NaNs, in float32 and bf16 alike.
cudaError_t cudaMalloc(void** memory, size_t bytes) {
  finish_before_allocating();
  if (sticky_error() != cudaSuccess) return sticky_error();
  const Lock lock;
  if (used_bytes() + bytes > ingot_emulated_controls.memory_bytes ||
      posix_memalign(memory, 256, bytes) != 0)
    return cudaErrorMemoryAllocation;
  if (ingot_emulated_controls.runs_kernels) std::memset(*memory, 0xFF, bytes);
  blocks()[static_cast<std::byte*>(*memory)] = {bytes, current_gpu()};
  ++ingot_emulated_controls.allocations;
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  finish_before_allocating();
  const Lock lock;
  blocks().erase(static_cast<std::byte*>(memory));
  return std::free(memory), cudaSuccess;
}

cudaError_t cudaMallocHost(void** memory, size_t bytes) {
  finish_before_allocating();
  return *memory = std::malloc(bytes), cudaSuccess;
}

cudaError_t cudaFreeHost(void* memory) {
  return finish_before_allocating(), std::free(memory), cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (sticky_error() != cudaSuccess) return sticky_error();
  const Lock lock;
  const bool in = on_device(to, bytes);
  const bool out = on_device(from, bytes);
  expect(bytes == 0 || (kind == cudaMemcpyDefault ? in || out
                                                  : in == (kind != cudaMemcpyDeviceToHost) &&
                                                        out == (kind != cudaMemcpyHostToDevice)),
         "a copy goes the way that it says");
  const auto copy = [=] {
    std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
  };
  // Only the C API's copies may use the default stream, which runs them at once here.
  if (!stream && kind == cudaMemcpyDefault) return copy(), cudaSuccess;
  if (!in && !ingot_emulated_controls.runs_kernels) std::memset(to, 0, bytes);
  enqueue(stream, copy);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  const Lock lock;
  expect(on_device(to, bytes), "a memset stays in device memory");
  enqueue(stream, [=] { std::memset(to, value, bytes); });
  return cudaSuccess;
}
