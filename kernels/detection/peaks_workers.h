#pragma once

#include "kernels/detection/peaks.h"

namespace ingot::kernels {

// One round of the selection. A key is an integer that sorts peaks by score, and then by class and
// cell. A key of zero means no peak.
struct PeakRound : TopKPeaks {
  static constexpr int kTile = 4 * kMaxSlots;

  int count;             // candidates in each sample
  const uint64_t* keys;  // null in the first round, which reads the logits
  uint64_t* kept;

  HOST_DEVICE int tiles() const { return ceil_div(count, kTile); }
};

template <class T>
struct PeakRoundWorker {
  static constexpr int kThreads = TopKPeaks::kMaxSlots;
  static constexpr int kPhases = 3;
  struct Shared {
    uint64_t keys[PeakRound::kTile];
    uint64_t best[kThreads];
  };
  const PeakRound& k;
  int block, sample;

  HOST_DEVICE PeakRoundWorker(const PeakRound& kernel, int index)
      : k(kernel), block(index), sample(index / k.tiles()) {}

  HOST_DEVICE uint64_t key_of(int index) const {
    if (index >= k.count) return 0;
    if (k.keys) return k.keys[int64_t{sample} * k.count + index];
    const Index3 size{k.grid.samples, k.grid.height, k.grid.width};
    const auto [class_id, y, x] = unflatten(index, size);
    const Column<T> logits(k.logits, class_id);
    const auto own = float(*logits.at(flatten({sample, y, x}, size)));
    for (int i = 0; i < 9; ++i) {
      const Index3 at{sample, y + i / 3 - 1, x + i % 3 - 1};
      if (!contains(size, at)) continue;
      const auto other = float(*logits.at(flatten(at, size)));
      if (other > own || (other == own && i < 4 && !k.keeps_ties)) return 0;
    }
    const auto bits = same_bits<uint32_t>(own + 0.F);  // so that -0 is 0
    const uint32_t ordered = own != own ? ~0U : own < 0 ? ~bits : bits | 0x80000000U;
    return uint64_t{ordered} << 32 | ~uint32_t(index);
  }
  HOST_DEVICE void operator()(int phase, int thread, Shared& shared) const {
    constexpr int kTile = PeakRound::kTile;
    if (phase == 0) {
      shared.best[thread] = 0;
      const Slot after = k.after && !k.keys ? k.after[sample] : Slot{-1, 0};
      const uint64_t bound =
          after.filled() ? key_of(after.class_id * k.grid.cells() + after.cell) : 0;
      for (int i = thread; i < kTile; i += kThreads) {
        const uint64_t key = key_of(block % k.tiles() * kTile + i);
        shared.keys[i] = after.filled() && key >= bound ? 0 : key;
      }
    } else if (phase == 1) {
      for (int i = thread; i < kTile; i += kThreads) {
        const uint64_t key = shared.keys[i];
        if (key == 0) continue;
        int rank = 0;
        for (const uint64_t other : shared.keys) rank += int(other > key);
        if (rank < k.grid.slots) shared.best[rank] = key;
      }
    } else if (thread < k.grid.slots) {
      const uint64_t key = shared.best[thread];
      const auto index = int(~uint32_t(key));
      const int at = block * k.grid.slots + thread;
      if (k.tiles() > 1) {
        k.kept[at] = key;
      } else {
        k.slots[at] = key == 0 ? Slot{-1, 0} : Slot{index % k.grid.cells(), index / k.grid.cells()};
      }
    }
  }
};

template <class T>
void run(auto& on, const TopKPeaks& k) {
  for (PeakRound round{k, k.classes * k.grid.cells(), nullptr, nullptr};;) {
    const int blocks = k.grid.samples * round.tiles();
    round.kept = on.template scratch<uint64_t>(int64_t{blocks} * k.grid.slots);
    map_blocks<PeakRoundWorker<T>>(on, round, blocks);
    if (round.tiles() == 1) return;
    round = {k, round.tiles() * k.grid.slots, round.kept, nullptr};
  }
}

}  // namespace ingot::kernels
