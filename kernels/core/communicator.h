// All-reduce across the ranks of a run. Every rank must enqueue the same all-reduces in the same
// order.
#pragma once

#include <exception>
#include <vector>

#include "kernels/core/device.h"

namespace ingot {

// An in-place sum over all ranks. Every rank gets the same bits.
struct AllReduceArgs {
  float* data;
  int64_t count;         // a multiple of 8
  bool in_bf16 = false;  // send the values as bf16
};

// A communicator belongs to one device, and only that device's thread may use it.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual std::string description() const = 0;
  // Whether its work may be captured by `Device::capture`.
  virtual bool capturable() const = 0;

  // Returns a function that enqueues the all-reduce. It starts after the device's earlier work, and
  // overlaps with later work.
  virtual std::function<void()> prepare(const AllReduceArgs& sum) = 0;
  // Makes the device's later work wait for every all-reduce that has been started.
  virtual void join() = 0;
  // Aborts the all-reduces in flight, so that nothing waits for a rank that has failed.
  virtual void abandon() = 0;
};

// The host-side calls with which a back end connects its own communicator to the other ranks.
struct Rendezvous {
  int rank;
  int ranks;
  // Returns every rank's message, once all ranks have called it.
  std::function<std::vector<std::string>(const std::string&)> all_gather;
  // Throws once any rank has failed.
  std::function<void()> check;
  // Reports this rank's failure to the others.
  std::function<void(const std::exception_ptr&)> fail;
  // Waits for the other ranks of this process.
  std::function<void()> local_barrier;
};

}  // namespace ingot
