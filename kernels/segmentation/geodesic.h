// Geodesic distance over an image, by GeodisTK's raster scan. A few iterations are far from
// converged, so the result depends on the order of the updates, and that order must be kept.
//
// In the skewed coordinates (u, v, t) = (d, d + h, 2d + h + w), no voxel depends on one that lies
// further along any axis. Wavefronts of equal u + v + t = 4d + 2h + w therefore give the sequential
// result, and so do boxes in (u, v, t) that are themselves scanned in wavefronts. A thread block
// scans one box in shared memory, so a volume takes about a fourteenth as many launches as it has
// wavefronts.
#pragma once

#include <cmath>

#include "kernels/core/skeletons.h"

namespace ingot::kernels {

struct GeodesicParams {
  Index3 axes{0, 1, 2};                   // the tensor's axes that are the scan's (d, h, w)
  std::array<float, 3> spacing{1, 1, 1};  // along (d, h, w)
  float lambda = 1;                       // 0 counts only length, and 1 only change of intensity
  int iterations = 2;
};

// Computes a distance map for each plane of `sources`. A plane with no source gets a copy of the
// image.
struct Geodesic {
  static constexpr std::string_view name = "geodesic";
  GeodesicParams params;
  int maps;
  Index3 size;
  float* distances;
  const float* image;
  const uint8_t* sources;
};

}  // namespace ingot::kernels
