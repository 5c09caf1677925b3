// The interface of a back end: memory, kernels and timing, on one ordered stream. A GPU also has a
// side stream, for small kernels whose results are not needed soon.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

#include "kernels/core/kernel_call.h"

namespace ingot {

namespace kernels {
struct Convolution;
}  // namespace kernels

class Communicator;
struct Rendezvous;

struct DeviceOptions {
  // Which convolution kernels a GPU may choose: the `fastest` of all, Ingot's `own` wherever one
  // supports the shape, or only the `library` ones (cuDNN and cuBLASLt). `thin` is `own` without
  // the Hopper kernels.
  enum class Convolutions : uint8_t { fastest, own, library, thin };
  // The widest vector instructions that the CPU may use. It never uses one that it lacks.
  enum class InstructionSet : uint8_t { widest, avx2, avx512 };

  int threads = 0;             // CPU threads; 0 for all that this process may use
  bool deterministic = false;  // choose only reproducible plans, and never by timing
  size_t workspace_limit = size_t{512} << 20;
  size_t side_limit = size_t{32} << 20;  // see Device::side_limit
  Convolutions convolutions = Convolutions::fastest;
  InstructionSet instruction_set = InstructionSet::widest;
  size_t max_plans = 1024;      // plans kept in host memory while no program holds them
  std::string plan_cache = {};  // a folder; empty for none
  std::function<void(const std::string&)> warn = {};
  std::function<void(const std::string&)> warn_of_wrong_plan = {};  // if empty, `warn` is used
};

class OutOfMemory : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct PrepareOptions {
  bool tuned = true;  // false chooses a plan without timing, for when there are too many shapes
  bool on_side_stream = false;
  std::span<std::byte> scratch = {};  // device memory that trying out plans may overwrite
};

// A kernel with its plan and addresses fixed.
struct Launch {
  std::function<void(std::byte* workspace)> enqueue;
  size_t workspace_bytes = 0;
  std::string plan = {};  // set where the back end had a choice
  // Set for a kernel on the side stream, which starts after everything enqueued before it. The main
  // stream does not wait for that kernel until this is called.
  std::function<void()> wait = {};
};

// Measures the device's time over the work that is enqueued between `start` and `stop`.
class DeviceTimer {
 public:
  virtual ~DeviceTimer() = default;
  virtual void start() = 0;
  virtual void stop() = 0;
  virtual double seconds() = 0;  // waits for that work
};

// One thread at a time may use a device. It must outlive every buffer and launch that it returns.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string description() const = 0;
  virtual bool supports_bf16() const = 0;
  virtual size_t free_bytes() const = 0;
  // The maximum number of bytes that a kernel on the side stream should read, or 0 if there is no
  // side stream.
  virtual size_t side_limit() const = 0;
  // Identifies the GPU uniquely across all hosts. Empty for the CPU.
  virtual std::string gpu_identity() const = 0;
  // Returns the main cudaStream_t, for kernels from outside Ingot. Null for the CPU.
  virtual void* stream() const = 0;

  // Returns uninitialised device memory, aligned to 256 bytes. Throws OutOfMemory.
  virtual std::shared_ptr<std::byte> allocate(size_t bytes) = 0;
  // Returns page-locked host memory, for fast copies to and from the device.
  virtual std::shared_ptr<std::byte> allocate_pinned(size_t bytes) = 0;
  // Both copies are synchronous: they wait for earlier work, and then for the copy itself.
  virtual void upload(void* to, const void* from, size_t bytes) = 0;
  virtual void download(void* to, const void* from, size_t bytes) = 0;
  virtual void synchronize() = 0;

  // Whether a convolution of this shape can access the halves of a concatenation, the output of a
  // transposed convolution, or the input of a norm, in place. The graph then needs no separate
  // pass.
  virtual bool reads_in_place(const kernels::Convolution& shape) const = 0;
  // Chooses a plan for the call. It may run candidates to check and time them, but writes only to
  // `options.scratch`.
  virtual Launch prepare(const kernels::KernelCall& call, const PrepareOptions& options) = 0;
  // Returns a function that replays what `work` enqueues, as a CUDA graph on a GPU. Capturing runs
  // nothing.
  virtual std::function<void()> capture(std::function<void()> work) = 0;
  virtual std::unique_ptr<DeviceTimer> make_timer() = 0;

  // Returns the back end's own communicator, or null if it has none. Every rank must call this.
  virtual std::unique_ptr<Communicator> connect(const Rendezvous& rendezvous) = 0;
};

}  // namespace ingot
