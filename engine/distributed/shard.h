#pragma once

#include <algorithm>

namespace ingot {

// One rank's run of the items that all ranks share out, such as a batch's samples.
struct Shard {
  int first = 0;
  int count = 0;
  int total = 0;

  // As even as can be, with the larger ones first.
  static Shard of(int total, int rank, int ranks) {
    const auto start = [&](int r) { return r * (total / ranks) + std::min(r, total % ranks); };
    return {start(rank), start(rank + 1) - start(rank), total};
  }

  int end() const { return first + count; }
  bool whole() const { return count == total; }
};

}  // namespace ingot
