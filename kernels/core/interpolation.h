// Affine transforms of voxel grids, border handling and trilinear interpolation.
#pragma once

#include <cmath>

#include "kernels/core/portable.h"

namespace ingot::kernels {

using Point3 = std::array<float, 3>;
using Matrix3 = std::array<Point3, 3>;

// Multiplies `matrix` on the left by a rotation about one axis.
HOST_DEVICE void rotate(Matrix3& matrix, int axis, float angle) {
  const Point3 first = matrix[(axis + 1) % 3];
  const Point3 second = matrix[(axis + 2) % 3];
  UNROLL
  for (int c = 0; c < 3; ++c) {
    matrix[(axis + 1) % 3][c] = cosf(angle) * first[c] - sinf(angle) * second[c];
    matrix[(axis + 2) % 3][c] = sinf(angle) * first[c] + cosf(angle) * second[c];
  }
}

// Maps a voxel of the grid `from` to a point of the grid `to`, with the grids' centres aligned.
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

// Reflects an index at the borders without repeating the edge voxel, like PyTorch's "reflect".
HOST_DEVICE int reflect(int at, int size) {
  if (size == 1) return 0;
  while (at < 0 || at >= size) at = at < 0 ? -at : 2 * (size - 1) - at;
  return at;
}

// The voxels along one axis that pass through a given one.
struct Line {
  int length, stride, at;
  int64_t first;

  HOST_DEVICE Line(const Index3& size, int axis, int64_t voxel)
      : length(axis == 0 ? size[0] : (axis == 1 ? size[1] : size[2])),
        stride(axis == 0 ? size[1] * size[2] : (axis == 1 ? size[2] : 1)),
        at(int(voxel) / stride % length),
        first(voxel - int64_t{at} * stride) {}

  HOST_DEVICE int64_t voxel(int place) const { return first + int64_t{place} * stride; }
  // Reflects an index at the borders and repeats the edge voxel, like NumPy's "symmetric".
  HOST_DEVICE int mirrored_with_ends(int place) const {
    while (place < 0 || place >= length) place = place < 0 ? -1 - place : 2 * length - 1 - place;
    return place;
  }
};

// The eight voxels around a point, with their trilinear weights.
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
