// Axis-aligned boxes of voxels: cropping, run-length iteration and bounding boxes.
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

  // Grows this box to the bounding box of both.
  void include(const Box& other) {
    if (other.empty()) return;
    if (empty()) *this = other;
    for (int a = 0; a < 3; ++a) {
      const int last = std::max(end(a), other.end(a));
      first[a] = std::min(first[a], other.first[a]);
      size[a] = last - first[a];
    }
  }
  // Calls `visit` with the first voxel of each row, in the volume's coordinates.
  void for_rows(const auto& visit) const {
    for (int z = first[0]; z < end(0); ++z) {
      for (int y = first[1]; y < end(1); ++y) visit(Index3{z, y, first[2]});
    }
  }
};

// Copies the box out of `whole`, a volume of that `size`.
template <class T>
std::vector<T> crop(std::span<const T> whole, const Index3& size, const Box& box) {
  std::vector<T> part;
  part.reserve(volume(box.size));
  box.for_rows([&](const Index3& start) {
    const auto row = whole.subspan(flatten(start, size), box.size[2]);
    part.insert(part.end(), row.begin(), row.end());
  });
  return part;
}

// Calls visit(label, box) for each run of equal labels along a row, in memory order.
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

// Returns the bounding box of the voxels that satisfy `wanted`, which is empty if none do.
template <class T>
Box bounding_box(std::span<const T> values, const Index3& size, const auto& wanted) {
  Box box;
  Box{{}, size}.for_rows([&](Index3 at) {
    const auto row = values.subspan(flatten(at, size), size[2]);
    at[2] = int(std::ranges::find_if(row, wanted) - row.begin());
    if (at[2] == size[2]) return;
    const int end = int(row.rend() - std::find_if(row.rbegin(), row.rend(), wanted));
    box.include(Box{at, {1, 1, end - at[2]}});
  });
  return box;
}

template <class T>
Box positive_box(std::span<const T> values, const Index3& size) {
  return bounding_box(values, size, [](T value) { return value > 0; });
}

}  // namespace ingot::segmentation
