#include "tests/emulated_gpu/hopper.h"

#include <deque>
#include <utility>

namespace ingot::emulated {
namespace {

using cuda::kWarpLanes;
using cuda::hopper::Along;
using cuda::hopper::Chunk;

// One thread's unfinished asynchronous copies or wgmmas, grouped by commit.
template <class Work>
struct InFlight {
  std::vector<Work> uncommitted, due;
  std::deque<std::vector<Work>> commits;

  void commit() { commits.push_back(std::exchange(uncommitted, {})); }
  void leave(size_t pending) {
    for (due.clear(); commits.size() > pending; commits.pop_front())
      due.insert(due.end(), commits.front().begin(), commits.front().end());
  }
  static InFlight& of(unsigned thread) {
    static auto& all = *new std::array<InFlight, 1024>;
    return all[thread];
  }
};

struct Copy {
  Chunk* to;
  Chunk value;
};

struct WarpgroupProduct {
  std::span<float> sums;
  uint64_t a, b;
  Along chunks;
};

constexpr int kMaxColumns = 96;

// Reads `count` rows of A or columns of B, starting at `first`, into values[k][row or column].
void read_matrix(float (&values)[16][kMaxColumns], uint64_t descriptor, Along chunks, int first,
                 int count) {
  constexpr uint64_t kField = 0x3FFF;
  expect((descriptor & ~cuda::hopper::descriptor(kField, kField, kField)) == 0,
         "a descriptor's fields do not overflow");
  const Chunk* start =
      reinterpret_cast<const Chunk*>(cuda::shared_memory()) + (descriptor & kField);
  if (ingot_emulated_controls.transposes_wgmma) chunks = chunks == Along::k ? Along::mn : Along::k;
  for (int k = 0; k < 16; k += 8) {
    for (int mn = 0; mn < count; mn += 8) {
      const Chunk* block =
          start + k / 8 * (descriptor >> 16 & kField) + (first + mn) / 8 * (descriptor >> 32);
      for (int i = 0; i < 8; ++i) {
        const kernels::Float8 line = block[i].widen();
        for (int j = 0; j < 8; ++j)
          (chunks == Along::k ? values[k + j][mn + i] : values[k + i][mn + j]) = line[j];
      }
    }
  }
}

// Sanitizers are off here because they would be slow, and the indices stay within the arrays.
[[gnu::no_sanitize("address", "undefined")]] void multiply_transposed(
    float (&c)[16][kMaxColumns], const float (&a)[16][kMaxColumns],
    const float (&b)[16][kMaxColumns], int columns) {
  using Vector = float __attribute__((vector_size(32), aligned(4)));
  for (int column = 0; column < columns; column += 8) {
    for (int first = 0; first < 16; first += 8) {
      Vector sums[8]{};  // eight rows at once, so that no sum waits for another
      for (int k = 0; k < 16; ++k) {
#pragma GCC unroll 8
        for (int row = 0; row < 8; ++row)
          sums[row] += a[k][first + row] * *reinterpret_cast<const Vector*>(&b[k][column]);
      }
      for (int row = 0; row < 8; ++row)
        *reinterpret_cast<Vector*>(&c[first + row][column]) = sums[row];
    }
  }
}

// Computes the running warp's 16 rows of each wgmma that its latest wait completed.
void multiply_due() {
  const unsigned warp = threadIdx.x / kWarpLanes;
  const auto due = [&](unsigned lane) -> auto& {
    return InFlight<WarpgroupProduct>::of(warp * kWarpLanes + lane).due;
  };
  for (size_t i = 0; i < due(0).size(); ++i) {
    const WarpgroupProduct& first = due(0)[i];
    const int columns = 2 * int(first.sums.size());
    float a[16][kMaxColumns], b[16][kMaxColumns], c[16][kMaxColumns];
    read_matrix(a, first.a, first.chunks, int(warp % 4) * 16, 16);
    read_matrix(b, first.b, first.chunks, 0, columns);
    multiply_transposed(c, a, b, columns);
    for (unsigned lane = 0; lane < kWarpLanes; ++lane) {
      const WarpgroupProduct& own = due(lane).at(i);
      expect(own.a == first.a && own.b == first.b, "a warp's lanes give the same descriptors");
      // Of each eight columns, a lane has two in each of two rows.
      const float* upper = &c[lane / 4][size_t{lane} % 4 * 2];
      const float* lower = &c[lane / 4 + 8][size_t{lane} % 4 * 2];
      for (size_t e = 0; e < own.sums.size(); e += 4) {
        const std::array<float, 4> more{upper[2 * e], upper[2 * e + 1], lower[2 * e],
                                        lower[2 * e + 1]};
        for (size_t j = 0; j < 4; ++j) own.sums[e + j] += more[j];
      }
    }
  }
}

}  // namespace

void finish_copies(size_t pending) {
  auto& copies = InFlight<Copy>::of(threadIdx.x);
  copies.leave(pending);
  for (const Copy& copy : copies.due) *copy.to = copy.value;
}

void start_product(std::span<float> sums, uint64_t a, uint64_t b, Along chunks) {
  InFlight<WarpgroupProduct>::of(threadIdx.x).uncommitted.push_back({sums, a, b, chunks});
}

void finish_products(size_t pending) {
  InFlight<WarpgroupProduct>::of(threadIdx.x).leave(pending);
  sync_warp(multiply_due);
}

}  // namespace ingot::emulated

void ingot::cuda::hopper::copy_or_zero(Chunk* to, const Chunk* from, bool inside) {
  const Chunk value = *from;  // even if it is not inside, so that ASan checks the address
  emulated::InFlight<emulated::Copy>::of(threadIdx.x)
      .uncommitted.push_back({to, inside ? value : Chunk{}});
  *to = {~0U, ~0U, ~0U, ~0U};
}

void ingot::cuda::hopper::commit_copies() {
  emulated::InFlight<emulated::Copy>::of(threadIdx.x).commit();
}

void ingot::cuda::hopper::commit_products() {
  emulated::InFlight<emulated::WarpgroupProduct>::of(threadIdx.x).commit();
}
