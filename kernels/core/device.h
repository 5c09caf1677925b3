// What a back end offers: memory, kernels and timing, on one ordered queue of work. A GPU
// also has a side queue, for small kernels that nothing needs soon.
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
  // A GPU's convolutions are the fastest of both kinds, or Ingot's own wherever it has one, or
  // always cuDNN's and cuBLASLt's. `thin` is `own` without the Hopper kernels.
  enum class Convolutions : uint8_t { fastest, own, library, thin };

  int threads = 0;             // of the CPU; 0 for all that this process may use
  bool deterministic = false;  // choose plans by rule, and only those that repeat to the bit
  size_t workspace_limit = size_t{512} << 20;
  size_t side_limit = size_t{32} << 20;
  Convolutions convolutions = Convolutions::fastest;
  std::string cpu_convolution = {};  // a provider to use wherever it supports the shape
  size_t max_plans = 1024;      // that stay in host memory while no recorded program holds them
  std::string plan_cache = {};  // a folder; empty for none
  std::function<void(const std::string&)> warn = {};
  std::function<void(const std::string&)> warn_of_wrong_plan = {};  // if not as of anything else
};

class OutOfMemory : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct PrepareOptions {
  bool tuned =
      true;  // false picks a plan by rule, where there are too many shapes to time them all
  bool on_side_stream = false;
  std::span<std::byte> scratch = {};  // device memory that trying out plans may overwrite
};

// A kernel with its plan and addresses fixed.
struct Launch {
  std::function<void(std::byte* workspace)> enqueue;
  size_t workspace_bytes = 0;
  std::string plan = {};  // set where the back end had a choice
  // Set for a kernel on the side queue, which starts after all that was enqueued before it. Later
  // work on the main queue waits for it only from this call on.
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

// One thread at a time may use a device. It must outlive all that it hands out.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string description() const = 0;
  virtual bool supports_bf16() const = 0;
  virtual size_t free_bytes() const = 0;
  // The most bytes that a kernel on the side queue should read. 0 if there is no such queue.
  virtual size_t side_limit() const = 0;
  // No other GPU anywhere has the same. Empty for the CPU.
  virtual std::string gpu_identity() const = 0;

  // Uninitialised, and aligned to 256 bytes. Throws OutOfMemory.
  virtual std::shared_ptr<std::byte> allocate(size_t bytes) = 0;
  // Host memory that copies to and from the device are fastest with.
  virtual std::shared_ptr<std::byte> allocate_pinned(size_t bytes) = 0;
  // Both wait for earlier work, and for the copy.
  virtual void upload(void* to, const void* from, size_t bytes) = 0;
  virtual void download(void* to, const void* from, size_t bytes) = 0;
  // Waits for all that is enqueued.
  virtual void synchronize() = 0;

  // Whether, at this shape, it reads the halves of a concatenation and the blocks of a transposed
  // convolution where they lie, so that no pass need copy them.
  virtual bool reads_in_place(const kernels::Convolution& shape) const = 0;
  // May run plans, to check and time them, but writes only to `options.scratch`.
  virtual Launch prepare(const kernels::KernelCall& call, const PrepareOptions& options) = 0;
  // Gives a function that enqueues what `work` does, as cheaply as the device can. Runs nothing.
  virtual std::function<void()> capture(std::function<void()> work) = 0;
  virtual std::unique_ptr<DeviceTimer> make_timer() = 0;

  // The back end's own communicator, or null if it has none. Every rank must call it.
  virtual std::unique_ptr<Communicator> connect(const Rendezvous& rendezvous) = 0;
};

}  // namespace ingot
