// A union-find for connected components that many threads may use at once. Its links always point
// to earlier items, so racing threads still agree on every root.
#pragma once

#include <algorithm>

#include "kernels/core/atomics.h"

namespace ingot::kernels {

// Each Node has an int `parent`, which starts as its own index.
template <class Node>
struct UnionFind {
  Node* nodes;

  HOST_DEVICE int parent(int item) const { return atomic_load(nodes[item].parent); }
  // Finds the root, with path halving.
  HOST_DEVICE int root(int item) const {
    for (int above = parent(item); above != item; above = parent(item)) {
      const int higher = parent(above);
      if (higher != above) atomic_min(nodes[item].parent, higher);
      item = higher;
    }
    return item;
  }
  HOST_DEVICE void unite(int a, int b) const {
    for (a = root(a), b = root(b); a != b; a = root(a), b = root(b)) {
      const int later = std::max(a, b);
      b = std::min(a, b);
      a = atomic_min(nodes[later].parent, b);  // retry from there if another thread linked it
    }
  }
};

}  // namespace ingot::kernels
