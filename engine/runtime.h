// A device, and what all programs on it share.
#pragma once

#include "engine/distributed/process_group.h"
#include "engine/passes/passes.h"
#include "kernels/core/communicator.h"

namespace ingot {

// Memory whose contents do not outlive one run, so that programs can take turns in it. A program
// that needs more than is there gets a new block, and so the largest should be built first.
class SharedBlock {
 public:
  struct Block {
    std::shared_ptr<std::byte> memory;
    size_t bytes;
  };

  std::shared_ptr<const Block> borrow(Device& device, size_t bytes) {
    auto block = current_.lock();
    if (!block || block->bytes < bytes) {
      current_ = block = std::make_shared<const Block>(Block{device.allocate(bytes), bytes});
    }
    return block;
  }

 private:
  std::weak_ptr<const Block> current_;
};

// It must outlive its programs and variables.
struct Runtime {
  std::unique_ptr<Device> device;
  DType dtype = DType::f32;  // of activations
  Passes passes = {};
  SharedBlock arena = {};
  SharedBlock workspace = {};

  ProcessGroup group = {};
  std::unique_ptr<Communicator> communicator = {};  // null if the rank is alone
  // Otherwise a program is recorded in pieces, and its collectives are launched between them.
  bool captures_collectives = false;
};

// For work that enqueues sums, and waits for them. It starts and ends on all ranks together, since
// allocating, freeing or tuning beside another rank's sum can deadlock. If it throws, the sums are
// given up before unwinding frees anything.
void with_collectives(Runtime& runtime, const std::function<void()>& work);

}  // namespace ingot
