#pragma once

#include <functional>

namespace ingot {

// Receives the fraction of the work that is done, and may throw to cancel it. It may be empty.
using ProgressCallback = std::function<void(double done)>;

// Returns the callback for the part of the work between these two fractions.
inline ProgressCallback part_of(const ProgressCallback& whole, double from, double to) {
  if (!whole) return {};
  return [=](double done) { whole(from + (to - from) * done); };
}

}  // namespace ingot
