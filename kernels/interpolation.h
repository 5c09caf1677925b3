// The eight voxels around a point, and their trilinear weights.
#pragma once

#include <cmath>

#include "kernels/portable.h"

namespace ingot::kernels {

using Point3 = std::array<float, 3>;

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
