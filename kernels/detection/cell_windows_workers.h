#pragma once

#include "kernels/detection/cell_windows.h"

namespace ingot::kernels {

template <class T>
struct CellWindowsWorker {
  const CellWindows& k;
  int tap;
  Column<T> windows, map;

  HOST_DEVICE CellWindowsWorker(const CellWindows& kernel, int /*sample*/, int channel)
      : k(kernel),
        tap(channel / k.channels),
        windows(k.windows, channel),
        map(k.map, channel % k.channels) {}
  HOST_DEVICE Pack<T> load(int64_t slot) const {
    const int cell = k.slots[slot].cell;
    const Index3 size{k.grid.samples, k.grid.height, k.grid.width};
    const Index3 at{int(slot) / k.grid.slots, cell / k.grid.width + tap / 3 - 1,
                    cell % k.grid.width + tap % 3 - 1};
    return k.slots[slot].filled() && contains(size, at) ? map.load(flatten(at, size)) : Pack<T>{};
  }
  HOST_DEVICE void store(int64_t slot, const Pack<T>& in) const { windows.store(slot, in.widen()); }
};

template <class T>
struct CellWindowsGradWorker {
  const CellWindows& k;
  int sample, channel;
  Column<T> map, other;

  HOST_DEVICE CellWindowsGradWorker(const CellWindows& kernel, int own_sample, int first)
      : k(kernel), sample(own_sample), channel(first), map(k.map, first), other(k.other, first) {}
  HOST_DEVICE Pack<T> load(int64_t row) const { return other ? other.load(row) : Pack<T>{}; }
  HOST_DEVICE void store(int64_t row, const Pack<T>& added) const {
    const int width = k.grid.width;
    const int cell = int(row) - sample * k.grid.cells();
    Float8 sum = added.widen();
    for (int slot = sample * k.grid.slots; slot < (sample + 1) * k.grid.slots; ++slot) {
      const int centre = k.slots[slot].cell;
      if (centre < 0 || abs(cell - centre) > width + 1) continue;  // avoids most divisions
      const int down = cell / width - centre / width + 1;
      const int across = cell % width - centre % width + 1;
      if (!contains({1, 3, 3}, {0, down, across})) continue;
      sum =
          sum + Column<T>(k.windows, (3 * down + across) * k.channels + channel).load(slot).widen();
    }
    map.store(row, sum);
  }
};

template <class T>
void run(auto& on, const CellWindows& k) {
  if (k.is_gradient) {
    return map_channels<CellWindowsGradWorker<T>>(
        on, k, Extent{k.grid.samples, k.grid.cells(), k.channels});
  }
  map_channels<CellWindowsWorker<T>>(
      on, k, Extent{1, k.grid.all_slots(), CellWindows::kTaps * k.channels});
}

}  // namespace ingot::kernels
