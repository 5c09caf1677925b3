// A device, and what all programs on it share.
#pragma once

#include "engine/passes/passes.h"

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
};

}  // namespace ingot
