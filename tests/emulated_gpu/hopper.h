// Emulates kernels/cuda/conv/hopper/instructions.cuh. A copy fills its target with NaN at once, and
// copies and wgmmas complete only at their wait, so a missing wait or barrier gives a wrong result.
#pragma once

#include <span>

#include "tests/emulated_gpu/simt.h"
// This must follow simt.h, which redefines CUDA's keywords.
#include "kernels/cuda/conv/hopper/instructions.cuh"

namespace ingot::emulated {

void finish_copies(size_t pending);
void start_product(std::span<float> sums, uint64_t a, uint64_t b, cuda::hopper::Along chunks);
void finish_products(size_t pending);

}  // namespace ingot::emulated

namespace ingot::cuda::hopper {

inline int shared_offset(const Chunk* chunk) {
  return int(chunk - reinterpret_cast<const Chunk*>(shared_memory()));
}
inline int warpgroup() { return int(threadIdx.x) / kGroupThreads; }
inline void sync_warpgroup(int /*group*/) { emulated::warpgroup_barrier(); }

void copy_or_zero(Chunk* to, const Chunk* from, bool inside);
void commit_copies();
template <int Pending>
void wait_for_copies() {
  emulated::finish_copies(Pending);
}

inline void pin(float& /*sum*/) {}
inline void begin_products() {}
template <Along Chunks>
void wgmma(std::span<float> d, uint64_t a, uint64_t b) {
  emulated::start_product(d, a, b, Chunks);
}
void commit_products();
template <int Pending>
void wait_for_products() {
  emulated::finish_products(Pending);
}

}  // namespace ingot::cuda::hopper
