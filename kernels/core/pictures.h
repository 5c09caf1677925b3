// 2D points, affine maps and bilinear sampling of RGB images with a byte for each channel. Pixel
// centres lie on whole numbers, x runs to the right and y runs down.
#pragma once

#include <cmath>

#include "kernels/core/portable.h"

namespace ingot::kernels {

struct Point2 {
  float x, y;
};

struct Affine2 {
  float xx, xy, x0, yx, yy, y0;

  HOST_DEVICE Point2 operator()(const Point2& p) const {
    return {xx * p.x + xy * p.y + x0, yx * p.x + yy * p.y + y0};
  }
  // Returns the map with the same linear part, translated so that it takes `from` to `to`.
  HOST_DEVICE Affine2 taking(const Point2& from, const Point2& to) const {
    return {xx, xy, to.x - xx * from.x - xy * from.y, yx, yy, to.y - yx * from.x - yy * from.y};
  }
  HOST_DEVICE Affine2 inverse() const {
    const float determinant = xx * yy - xy * yx;
    return Affine2{yy / determinant, -xy / determinant, 0, -yx / determinant, xx / determinant, 0}
        .taking({x0, y0}, {0, 0});
  }
};

// The distances in bytes between an image's rows, its pixels, and red, green and blue. The last is
// -1 for BGR, and 0 for grey.
struct PixelStrides {
  int64_t row;
  int pixel, channel;

  HOST_DEVICE static PixelStrides of_rgb(int width) { return {int64_t{3} * width, 3, 1}; }
  HOST_DEVICE int64_t at(int x, int y, int c) const {
    return y * row + int64_t{x} * pixel + int64_t{c} * channel;
  }
  bool operator==(const PixelStrides&) const = default;
};

// Samples one RGB pixel bilinearly and rounds it to bytes. Outside the image is black.
HOST_DEVICE void sample_pixel(uint8_t* to, const uint8_t* pixels, int width, int height,
                              const PixelStrides& strides, const Point2& at) {
  float sums[3] = {};
  if (at.x > -1 && at.y > -1 && at.x < float(width) && at.y < float(height)) {
    const auto left = int(floorf(at.x));
    const auto top = int(floorf(at.y));
    UNROLL
    for (int corner = 0; corner < 4; ++corner) {
      const int x = left + corner % 2;
      const int y = top + corner / 2;
      if (!contains({1, height, width}, {0, y, x})) continue;
      const float weight = (1 - fabsf(at.x - float(x))) * (1 - fabsf(at.y - float(y)));
      UNROLL
      for (int c = 0; c < 3; ++c) sums[c] += weight * float(pixels[strides.at(x, y, c)]);
    }
  }
  UNROLL
  for (int c = 0; c < 3; ++c) to[c] = uint8_t(rintf(sums[c]));
}

}  // namespace ingot::kernels
