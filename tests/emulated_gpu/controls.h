// The emulated GPU is the CUDA plug-in's own source, compiled for the CPU, over stand-ins for the
// CUDA runtime, cuDNN, cuBLASLt and NCCL. It checks our kernels and our use of those libraries. It
// says nothing of speed, of races between blocks, or of what the real libraries accept.
#pragma once

#include <cstddef>
#include <cstdlib>

namespace ingot::emulated {

constexpr int kGpus = 3;

// Exported as `ingot_emulated_controls`.
struct Controls {
  size_t cudnn_version = 91900;
  size_t memory_bytes = size_t{8} << 30;
  size_t shared_bytes = size_t{227} << 10;  // that a block may have
  int resident_blocks = 3;
  float kernel_milliseconds = 0.001F;  // what events say that one of our own kernels took
  float product_milliseconds = 0;      // and more for each mma.sync that it ran
  bool last_thread_first = false;      // a missing barrier shows in one of the two orders
  int compute_capability = 90;
  // Without this it runs nothing, and all that it gives back is zeros. Full-size steps can then be
  // planned and counted.
  bool runs_kernels = true;

  // Planted faults.
  bool transposes_wgmma = false;  // a card that reads each block of a matrix the other way
  bool loads_only_ptx = false;    // as with CUDA_FORCE_PTX_JIT, which no Hopper kernel has
  // A shuffle gives each lane its own value. The variable plants it in another process.
  bool skips_shuffles = std::getenv("INGOT_EMULATED_SKIP_SHUFFLES") != nullptr;
  int wrong_engine = -1;        // cuDNN's, which leaves out the last voxel of its source
  bool libraries_fail = false;  // as where their kernels' own libraries are missing
  bool network_down = false;

  int plans_built = 0;
  int plans_alive = 0;
  int allocations = 0;
  int graph_launches = 0;
  int direct_launches = 0;
  int operations_run = 0;  // kernels, calls of a library, copies and memsets
  void* newest_stream = nullptr;
};

}  // namespace ingot::emulated
