#pragma once

#include "kernels/layout/next_row.h"

namespace ingot::kernels {

struct CopyRowWorker : WorkerBase<NextRow> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t i) const { k.row[i] = k.table[*k.cursor * k.bytes + i]; }
};

struct AdvanceCursorWorker : WorkerBase<NextRow> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t /*item*/) const { ++*k.cursor; }
};

template <class T>
void run(auto& on, const NextRow& k) {
  map_planes<CopyRowWorker>(on, k, 1, k.bytes);
  map_planes<AdvanceCursorWorker>(on, k, 1, 1);
}

}  // namespace ingot::kernels
