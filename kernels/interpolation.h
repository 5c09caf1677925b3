// Points between voxels: where a transform puts them, and the eight voxels around each.
#pragma once

#include <cmath>

#include "kernels/portable.h"

namespace ingot::kernels {

using Point3 = std::array<float, 3>;
using Matrix3 = std::array<Point3, 3>;

// Follows `matrix` with a rotation about one axis.
HOST_DEVICE void rotate(Matrix3& matrix, int axis, float angle) {
  const Point3 first = matrix[(axis + 1) % 3];
  const Point3 second = matrix[(axis + 2) % 3];
  UNROLL
  for (int c = 0; c < 3; ++c) {
    matrix[(axis + 1) % 3][c] = cosf(angle) * first[c] - sinf(angle) * second[c];
    matrix[(axis + 2) % 3][c] = sinf(angle) * first[c] + cosf(angle) * second[c];
  }
}

// Takes a voxel of the grid `from` to a point of the grid `to`, with their centres aligned.
HOST_DEVICE Point3 about_centres(const Matrix3& matrix, const Index3& at, const Index3& from,
                                 const Index3& to) {
  Point3 point;
  UNROLL
  for (int a = 0; a < 3; ++a) {
    point[a] = float(to[a] - 1) / 2;
    UNROLL
    for (int b = 0; b < 3; ++b) point[a] += matrix[a][b] * (float(at[b]) - float(from[b] - 1) / 2);
  }
  return point;
}

// With their trilinear weights.
class Neighbours {
 public:
  static constexpr int kCount = 8;

  HOST_DEVICE explicit Neighbours(const Point3& point) {
    UNROLL
    for (int a = 0; a < 3; ++a) {
      const float below = floorf(point[a]);
      first_[a] = int(below);
      fraction_[a] = point[a] - below;
    }
  }
  HOST_DEVICE Index3 at(int corner) const {
    return {first_[0] + (corner >> 2), first_[1] + (corner >> 1 & 1), first_[2] + (corner & 1)};
  }
  HOST_DEVICE float weight(int corner) const {
    return share(0, corner >> 2) * share(1, corner >> 1 & 1) * share(2, corner & 1);
  }

 private:
  HOST_DEVICE float share(int axis, int side) const {
    return side == 1 ? fraction_[axis] : 1 - fraction_[axis];
  }

  Index3 first_;
  Point3 fraction_;
};

}  // namespace ingot::kernels
