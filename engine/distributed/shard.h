#pragma once

#include <algorithm>

namespace ingot {

// One rank's contiguous range of `total` items, such as the samples of a batch.
struct Shard {
  int first = 0;
  int count = 0;
  int total = 0;

  // Splits as evenly as possible. The lower ranks get the remainder.
  static Shard of(int total, int rank, int ranks) {
    const auto start = [&](int r) { return r * (total / ranks) + std::min(r, total % ranks); };
    return {start(rank), start(rank + 1) - start(rank), total};
  }

  int end() const { return first + count; }
  bool whole() const { return count == total; }
};

}  // namespace ingot
