// The emulated GPU is the CUDA plug-in's own source, compiled for the CPU, over stand-ins for the
// CUDA runtime, cuDNN, cuBLASLt and NCCL. It checks our kernels and our use of those libraries. It
// says nothing of speed, of races between blocks, or of what the real libraries accept.
#pragma once

#include <cstddef>

namespace ingot::emulated {

constexpr int kGpus = 3;

// Exported as `ingot_emulated_controls`.
struct Controls {
  size_t cudnn_version = 91900;
  size_t memory_bytes = size_t{8} << 30;
  size_t shared_bytes = size_t{227} << 10;  // that a block may have
  int resident_blocks = 3;
  float kernel_milliseconds = 0.001F;  // what events say that one of our own kernels took
  bool last_thread_first = false;      // a missing barrier shows in one of the two orders
  int compute_major = 9;
  bool transposes_wgmma = false;  // a card that reads each block of a matrix the other way
  bool loads_only_ptx = false;    // as with CUDA_FORCE_PTX_JIT, which no Hopper kernel has
  bool network_down = false;

  int plans_built = 0;
  int allocations = 0;
  int graph_launches = 0;
  int direct_launches = 0;
  void* newest_stream = nullptr;
};

}  // namespace ingot::emulated
