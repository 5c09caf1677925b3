// Sums buffers over the ranks of a run. Every rank must enqueue the same sums in the same order.
#pragma once

#include <exception>
#include <vector>

#include "kernels/core/device.h"

namespace ingot {

// In place. Every rank gets the same bits.
struct AllReduceArgs {
  float* data;
  int64_t count;         // a multiple of 8
  bool in_bf16 = false;  // is rounded to bf16 for its journey
};

// It belongs to one device, and only that device's thread uses it.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual std::string description() const = 0;
  // Whether its work may be part of what `Device::record` records.
  virtual bool capturable() const = 0;

  // Gives a function that starts the sum after the device's earlier work, and beside its later
  // work.
  virtual std::function<void()> prepare(const AllReduceArgs& sum) = 0;
  // The device's later work waits for every sum that has been started.
  virtual void join() = 0;
  // Gives up the sums that are under way, so that nothing waits for a rank that has failed.
  virtual void abandon() = 0;
};

// What a back end needs of the other ranks to connect its own communicator.
struct Rendezvous {
  int rank;
  int ranks;
  // Gives each rank's message, once all have called it.
  std::function<std::vector<std::string>(const std::string&)> all_gather;
  // Throws once any rank has failed.
  std::function<void()> check;
  // Tells them of this rank's failure.
  std::function<void(const std::exception_ptr&)> fail;
  // Waits for the other ranks of this process.
  std::function<void()> local_barrier;
};

}  // namespace ingot
