// The square of a photograph that the network sees.
#pragma once

#include "io/annotations/faces/annotations.h"
#include "io/image/picture.h"

namespace ingot::star {

inline kernels::Affine2 to_crop(const Square& square, int size) {
  const float scale = float(size) / square.side;
  const float middle = float(size - 1) / 2;
  return kernels::Affine2{scale, 0, 0, 0, scale, 0}.taking(square.centre, {middle, middle});
}

// One bilinear pass with no smoothing, as in training.
inline Picture crop_of(const Picture& photo, const Square& square, int size) {
  const kernels::Affine2 to_photo = to_crop(square, size).inverse();
  Picture crop{size, size, std::vector<Colour>(size_t(size) * size)};
  auto pixel = crop.pixels.begin();
  for (int y = 0; y < size; ++y) {
    for (int x = 0; x < size; ++x) {
      kernels::sample_pixel(pixel++->data(), reinterpret_cast<const uint8_t*>(photo.pixels.data()),
                            photo.width, photo.height, to_photo({float(x), float(y)}));
    }
  }
  return crop;
}

inline bool lies_outside(const Square& square, const Picture& photo) {
  const Point2 nearest{std::clamp<float>(square.centre.x, 0, photo.width - 1),
                       std::clamp<float>(square.centre.y, 0, photo.height - 1)};
  return std::hypot(nearest.x - square.centre.x, nearest.y - square.centre.y) > square.side / 4;
}

inline Points moved(Points points, const kernels::Affine2& map) {
  for (Point2& point : points) point = map(point);
  return points;
}

}  // namespace ingot::star
