#include "tests/emulated_gpu/simt.h"

#include <boost/context/fiber.hpp>
#include <deque>

namespace ingot::emulated {
namespace {

namespace context = boost::context;

// Its fiber runs one kernel after another and never ends: unwinding it would confuse ASan.
struct Thread {
  context::fiber self, scheduler;
  const std::function<void()>* kernel = nullptr;

  Thread()
      : self(std::allocator_arg, context::fixedsize_stack(size_t{1} << 17),
             [this](context::fiber&& caller) {
               scheduler = std::move(caller);
               for (;; pause()) {
                 (*kernel)();
                 kernel = nullptr;
               }
               return std::move(scheduler);
             }) {}

  void resume() { self = std::move(self).resume(); }
  void pause() { scheduler = std::move(scheduler).resume(); }
};

Thread* running = nullptr;

void run_block(unsigned threads, const std::function<void()>& kernel) {
  static auto& pool = *new std::deque<Thread>;
  if (pool.size() < threads) pool.resize(threads);
  for (unsigned t = 0; t < threads; ++t) pool[t].kernel = &kernel;
  for (unsigned left = threads; left > 0;) {
    for (unsigned turn = 0; turn < threads; ++turn) {
      threadIdx = {ingot_emulated_controls.last_thread_first ? threads - 1 - turn : turn, 0, 0};
      running = &pool[threadIdx.x];
      if (!running->kernel) continue;
      running->resume();
      if (!running->kernel) --left;
    }
    expect(left == 0 || left == threads, "all of a block's threads reach each barrier");
  }
}

}  // namespace

void run_grid(dim3 grid, unsigned threads, const std::function<void()>& kernel) {
  gridDim = {grid.x, grid.y, grid.z};
  for (blockIdx.z = 0; blockIdx.z < grid.z; ++blockIdx.z) {
    for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y) {
      for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) run_block(threads, kernel);
    }
  }
}

}  // namespace ingot::emulated

void __syncthreads() { ingot::emulated::running->pause(); }
