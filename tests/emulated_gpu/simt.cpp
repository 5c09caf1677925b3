#include "tests/emulated_gpu/simt.h"

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <deque>

#include "kernels/dtype.h"

namespace ingot::emulated {
namespace {

namespace context = boost::context;
using cuda::kWarpLanes;

// Its fiber runs one kernel after another and never ends: unwinding it would confuse ASan.
struct Thread {
  enum class State : uint8_t { finished, at_barrier, at_group_barrier, at_meeting };

  context::fiber self, scheduler;
  const std::function<void()>* kernel = nullptr;
  State state = State::finished;
  void (*together)() = nullptr;  // at a meeting

  Thread()
      : self(std::allocator_arg, context::fixedsize_stack(size_t{1} << 17),
             [this](context::fiber&& caller) {
               scheduler = std::move(caller);
               for (;; pause(State::finished)) (*kernel)();
               return std::move(scheduler);
             }) {}

  void resume() { self = std::move(self).resume(); }
  void pause(State why) {
    state = why;
    scheduler = std::move(scheduler).resume();
  }
};
using State = Thread::State;

// The operands of the running warp's mma, which its lanes fill in turn.
struct Product {
  float a[16][16], b[16][8], c[16][8];

  void compute() {
    for (int k = 0; k < 16; ++k) {  // outermost, so that no sum waits for the one before
      for (int row = 0; row < 16; ++row) {
        for (int column = 0; column < 8; ++column) c[row][column] += a[row][k] * b[k][column];
      }
    }
  }
};

Thread* running = nullptr;
Product product;
std::array<float, kWarpLanes> offered, exchanged;
std::vector<std::byte> dynamic_shared;

unsigned in_order(unsigned turn, unsigned count) {
  return ingot_emulated_controls.last_thread_first ? count - 1 - turn : turn;
}

// Runs its lanes to their next barrier or their end.
State run_warp(std::array<Thread, kWarpLanes>& lanes, unsigned warp) {
  for (;;) {
    for (unsigned turn = 0; turn < kWarpLanes; ++turn) {
      const unsigned lane = in_order(turn, kWarpLanes);
      threadIdx = {warp * kWarpLanes + lane, 0, 0};
      running = &lanes[lane];
      running->resume();
    }
    const auto stopped_alike = [](const Thread& lane) {
      return lane.state == running->state &&
             (lane.state != State::at_meeting || lane.together == running->together);
    };
    expect(std::ranges::all_of(lanes, stopped_alike),
           "all of a warp's lanes reach each barrier, exchange and product");
    if (running->state != State::at_meeting) return running->state;
    running->together();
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

}  // namespace

void run_grid(const cuda::Grid& grid, const std::function<void()>& kernel) {
  gridDim = {grid.blocks.x, grid.blocks.y, grid.blocks.z};
  dynamic_shared = std::vector<std::byte>(grid.shared_bytes);  // exactly so, for ASan
  for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z) {
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y) {
      for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) run_block(grid.threads, kernel);
    }
  }
}

void meet_warp(void (*together)()) {
  running->together = together;
  running->pause(State::at_meeting);
}

void meet_warpgroup() { running->pause(State::at_group_barrier); }

}  // namespace ingot::emulated

void __syncthreads() { ingot::emulated::running->pause(ingot::emulated::State::at_barrier); }

std::byte* ingot::cuda::shared_memory() { return emulated::dynamic_shared.data(); }

float ingot::cuda::exchange(float value, int bits) {
  emulated::offered[threadIdx.x % kWarpLanes] = value;
  emulated::meet_warp([] { emulated::exchanged = emulated::offered; });
  return emulated::exchanged[threadIdx.x % kWarpLanes ^ bits];
}

// Each lane reads and writes only its own elements, so it may fill the next product before the
// others have read this one.
void ingot::cuda::mma(float (&c)[4], uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3,
                      uint32_t b0, uint32_t b1) {
  auto& [a, b, sums] = emulated::product;
  const unsigned g = threadIdx.x % kWarpLanes / 4;
  const unsigned first = threadIdx.x % 4 * 2;
  for (unsigned half = 0; half < 2; ++half) {
    const unsigned k = first + half;
    a[g][k] = unpair(a0, half), a[g + 8][k] = unpair(a1, half);
    a[g][k + 8] = unpair(a2, half), a[g + 8][k + 8] = unpair(a3, half);
    b[k][g] = unpair(b0, half), b[k + 8][g] = unpair(b1, half);
    sums[g][k] = c[half], sums[g + 8][k] = c[2 + half];
  }
  emulated::meet_warp([] { emulated::product.compute(); });
  for (unsigned e = 0; e < 4; ++e) c[e] = sums[g + e / 2 * 8][first + e % 2];
}
