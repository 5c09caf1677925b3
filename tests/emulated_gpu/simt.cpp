#include "tests/emulated_gpu/simt.h"

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <deque>

#include "kernels/core/dtype.h"

namespace ingot::emulated {
namespace {

namespace context = boost::context;
using cuda::kWarpLanes;

// Where to store the continuation of the fiber that was suspended last.
context::fiber* left_fiber = nullptr;

void switch_fibers(context::fiber& own, context::fiber& next) {
  left_fiber = &own;
  context::fiber previous = std::move(next).resume();
  *left_fiber = std::move(previous);
}

// Stack sizes vary, or the tops of a warp's stacks would all map to the same cache sets.
size_t stack_bytes() {
  static size_t made = 0;
  return (size_t{1} << 17) + made++ % kWarpLanes * 1280;
}

// One CUDA thread. Its fiber is reused for every kernel and never ends: unwinding confuses ASan.
struct Thread {
  enum class State : uint8_t { finished, at_barrier, at_group_barrier, at_warp_sync };

  context::fiber self;
  const std::function<void()>* kernel = nullptr;
  State state = State::finished;
  void (*collective)() = nullptr;  // runs once the whole warp is at_warp_sync

  Thread()
      : self(std::allocator_arg, context::fixedsize_stack(stack_bytes()),
             [this](context::fiber&& caller) {
               *left_fiber = std::move(caller);
               for (;; pause(State::finished)) (*kernel)();
               return context::fiber();
             }) {}

  void pause(State why);
};
using State = Thread::State;

// The operands of the running warp's mma, which its lanes fill in turn.
struct Product {
  typedef float Row __attribute__((vector_size(32)));
  typedef uint32_t Pairs __attribute__((vector_size(32)));

  struct Halves {
    Row even, odd;
  };

  Pairs a[16];  // each row's pairs along the summed axis
  Pairs b[8];   // each such pair of all columns
  Row c[16];

  static Halves unpaired(const Pairs& pairs) {
    return {Row(pairs << 16), Row(pairs & 0xFFFF0000U)};
  }
  void compute() {
    Halves rows_of_a[16], rows_of_b[8];
    std::ranges::transform(a, rows_of_a, unpaired);
    std::ranges::transform(b, rows_of_b, unpaired);
    for (int row = 0; row < 16; ++row) {
      Row even = c[row], odd{};  // two sums, so that neither waits for the other
#pragma GCC unroll 8
      for (int k = 0; k < 8; ++k) {
        even += rows_of_a[row].even[k] * rows_of_b[k].even;
        odd += rows_of_a[row].odd[k] * rows_of_b[k].odd;
      }
      c[row] = even + odd;
    }
  }
};

context::fiber scheduler;
Thread* running = nullptr;
Product product;
std::array<uint32_t, kWarpLanes> offered, exchanged;
std::vector<std::byte> dynamic_shared;

unsigned in_order(unsigned turn, unsigned count) {
  return ingot_emulated_controls.last_thread_first ? count - 1 - turn : turn;
}

// Fiber switches dominate the run time, so a lane resumes the next lane without the scheduler.
void Thread::pause(State why) {
  state = why;
  if (threadIdx.x % kWarpLanes == in_order(kWarpLanes - 1, kWarpLanes))
    return switch_fibers(self, scheduler);
  const int step = ingot_emulated_controls.last_thread_first ? -1 : 1;
  threadIdx.x += step;
  running += step;
  switch_fibers(self, running->self);
}

// Runs a warp's lanes until they reach a barrier or finish.
State run_warp(std::array<Thread, kWarpLanes>& lanes, unsigned warp) {
  for (;;) {
    const unsigned first = in_order(0, kWarpLanes);
    threadIdx = {warp * kWarpLanes + first, 0, 0};
    running = &lanes[first];
    switch_fibers(scheduler, running->self);
    const auto stopped_alike = [](const Thread& lane) {
      return lane.state == running->state &&
             (lane.state != State::at_warp_sync || lane.collective == running->collective);
    };
    expect(std::ranges::all_of(lanes, stopped_alike),
           "all of a warp's lanes reach each barrier, exchange and product");
    if (running->state != State::at_warp_sync) return running->state;
    running->collective();
  }
}

void run_block(unsigned threads, const std::function<void()>& kernel) {
  static auto& warps = *new std::deque<std::array<Thread, kWarpLanes>>;
  const unsigned count = threads / kWarpLanes;
  if (warps.size() < count) warps.resize(count);
  for (unsigned t = 0; t < threads; ++t) warps[t / kWarpLanes][t % kWarpLanes].kernel = &kernel;
  std::ranges::fill(dynamic_shared, std::byte{0xFF});
  std::vector states(count, State::at_barrier);
  const auto warps_that_are = [&](State state) { return std::ranges::count(states, state); };
  while (warps_that_are(State::finished) < count) {
    for (unsigned turn = 0; turn < count; ++turn) {
      const unsigned warp = in_order(turn, count);
      if (states[warp] != State::finished) states[warp] = run_warp(warps[warp], warp);
    }
    expect(warps_that_are(State::at_barrier) % count == 0,
           "all of a block's threads reach each barrier");
    for (unsigned warp = 0; warp < count; ++warp)
      expect(states[warp] == states[warp - warp % 4],
             "all of a warpgroup reaches each of its barriers");
  }
}

const std::array<uint32_t, kWarpLanes>& of_all_lanes(uint32_t own) {
  offered[threadIdx.x % kWarpLanes] = own;
  sync_warp([] { exchanged = offered; });
  return exchanged;
}

}  // namespace

void run_grid(const cuda::Grid& grid, const std::function<void()>& kernel) {
  gridDim = {grid.blocks.x, grid.blocks.y, grid.blocks.z};
  dynamic_shared = std::vector<std::byte>(grid.shared_bytes);  // exact, so ASan sees overruns
  for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z) {
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y) {
      for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) run_block(grid.threads, kernel);
    }
  }
}

void sync_warp(void (*collective)()) {
  running->collective = collective;
  running->pause(State::at_warp_sync);
}

void warpgroup_barrier() { running->pause(State::at_group_barrier); }

}  // namespace ingot::emulated

void __syncthreads() { ingot::emulated::running->pause(ingot::emulated::State::at_barrier); }

std::byte* ingot::cuda::shared_memory() { return emulated::dynamic_shared.data(); }

float ingot::cuda::shuffle_xor(float value, int bits) {
  if (ingot_emulated_controls.skips_shuffles) return value;
  return same_bits<float>(
      emulated::of_all_lanes(same_bits<uint32_t>(value))[threadIdx.x % kWarpLanes ^ bits]);
}

uint32_t ingot::cuda::transposed(uint32_t pair) {
  const auto& pairs = emulated::of_all_lanes(pair);
  const unsigned g = threadIdx.x % kWarpLanes / 4, t = threadIdx.x % 4;
  const auto in_row = [&](unsigned row) { return pairs[4 * row + g / 2] >> g % 2 * 16 & 0xFFFFU; };
  return in_row(2 * t) | in_row(2 * t + 1) << 16;
}

// Each lane reads and writes only its own elements, so it may fill the next product before the
// others have read this one.
void ingot::cuda::mma(float (&c)[4], uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3,
                      uint32_t b0, uint32_t b1) {
  auto& [a, b, sums] = emulated::product;
  const unsigned g = threadIdx.x % kWarpLanes / 4, t = threadIdx.x % 4;
  a[g][t] = a0, a[g + 8][t] = a1, a[g][t + 4] = a2, a[g + 8][t + 4] = a3;
  b[t][g] = b0, b[t + 4][g] = b1;
  float* upper = reinterpret_cast<float*>(&sums[g]) + size_t{2} * t;
  float* lower = reinterpret_cast<float*>(&sums[g + 8]) + size_t{2} * t;
  upper[0] = c[0], upper[1] = c[1], lower[0] = c[2], lower[1] = c[3];
  emulated::sync_warp([] {
    emulated::product.compute();
    emulated::advance_clock(ingot_emulated_controls.product_milliseconds);
  });
  c[0] = upper[0], c[1] = upper[1], c[2] = lower[0], c[3] = lower[1];
}
