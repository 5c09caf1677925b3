// A device, and what all programs on it share.
#pragma once

#include "engine/distributed/process_group.h"
#include "engine/passes/passes.h"
#include "kernels/core/communicator.h"

namespace ingot {

// Scratch memory that all programs reuse, since its contents do not outlive one run. A program that
// needs more than the current block allocates a new one, so build the largest program first.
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

// A Runtime must outlive its programs and variables.
struct Runtime {
  std::unique_ptr<Device> device;
  DType dtype = DType::f32;  // of activations
  Passes passes = {};
  SharedBlock arena = {};
  SharedBlock workspace = {};

  ProcessGroup group = {};
  std::unique_ptr<Communicator> communicator = {};  // null with a single rank
  // If false, a program is captured in pieces, and its collectives are launched between them.
  bool captures_collectives = false;
};

// Runs `work`, which enqueues all-reduces and waits for them, between two barriers: allocating,
// freeing or autotuning during another rank's all-reduce can deadlock. If `work` throws, the
// pending all-reduces are aborted before the caller's unwinding frees anything.
void with_collectives(Runtime& runtime, const std::function<void()>& work);

}  // namespace ingot
