// Parts of a volume.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "kernels/core/portable.h"

namespace ingot::segmentation {

struct Box {
  Index3 first{};
  Index3 size{};

  bool empty() const { return volume(size) == 0; }
  int end(int axis) const { return first[axis] + size[axis]; }

  void include(const Box& other) {
    if (other.empty()) return;
    if (empty()) *this = other;
    for (int a = 0; a < 3; ++a) {
      const int last = std::max(end(a), other.end(a));
      first[a] = std::min(first[a], other.first[a]);
      size[a] = last - first[a];
    }
  }
  // Calls visit(a row's first voxel in the volume).
  void for_rows(const auto& visit) const {
    for (int z = first[0]; z < end(0); ++z) {
      for (int y = first[1]; y < end(1); ++y) visit(Index3{z, y, first[2]});
    }
  }
};

// The values in the box, of a volume of that size.
template <class T>
std::vector<T> cut(std::span<const T> whole, const Index3& size, const Box& box) {
  std::vector<T> part;
  part.reserve(volume(box.size));
  box.for_rows([&](const Index3& start) {
    const auto row = whole.subspan(flatten(start, size), box.size[2]);
    part.insert(part.end(), row.begin(), row.end());
  });
  return part;
}

// Calls visit(label, box) for each stretch of equal labels along a row, in the volume's order.
template <class Label>
void for_runs(std::span<const Label> labels, const Index3& size, const auto& visit) {
  Box{{}, size}.for_rows([&](Index3 at) {
    const Label* row = &labels[flatten(at, size)];
    for (int end = 0; end < size[2]; at[2] = end) {
      while (end < size[2] && row[end] == row[at[2]]) ++end;
      visit(row[at[2]], Box{at, {1, 1, end - at[2]}});
    }
  });
}

// Around the labels above 0.
template <class Label>
Box foreground_box(std::span<const Label> labels, const Index3& size) {
  Box box;
  for_runs(labels, size, [&](Label label, const Box& run) {
    if (label > 0) box.include(run);
  });
  return box;
}

}  // namespace ingot::segmentation
