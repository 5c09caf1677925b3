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
  size_t shared_bytes = size_t{227} << 10;  // the most shared memory that a block may have
  int resident_blocks = 3;
  float kernel_milliseconds = 0.001F;  // the duration that events report for one of our kernels
  float product_milliseconds = 0;      // added to that duration for each mma.sync
  bool last_thread_first = false;      // reverses the thread order, to expose missing barriers
  int compute_capability = 90;
  // If false, no work runs and downloads return zeros, so full-size steps can be planned quickly.
  bool runs_kernels = true;

  // Injected faults.
  bool transposes_wgmma = false;  // wgmma reads each 8 x 8 core matrix transposed
  bool loads_only_ptx = false;    // as with CUDA_FORCE_PTX_JIT; Hopper kernels have no PTX
  // Shuffles return each lane's own value. The environment variable sets this in a child process.
  bool skips_shuffles = std::getenv("INGOT_EMULATED_SKIP_SHUFFLES") != nullptr;
  int wrong_engine = -1;        // this cuDNN engine ignores the last voxel of its source
  bool libraries_fail = false;  // cuDNN and cuBLASLt fail, as if a sub-library were missing
  bool network_down = false;

  int plans_built = 0;
  int plans_alive = 0;
  int allocations = 0;
  int graph_launches = 0;
  int direct_launches = 0;
  int operations_run = 0;  // kernels, library calls, copies and memsets
  void* newest_stream = nullptr;
};

}  // namespace ingot::emulated
