#include "io/image/drawing.h"

#include <algorithm>
#include <tuple>

namespace ingot {

void draw_dot(Picture& picture, const kernels::Point2& at, float radius, const Colour& colour,
              float opacity) {
  if (!(at.x > -radius && at.y > -radius && at.x < float(picture.width) + radius &&
        at.y < float(picture.height) + radius))
    return;
  for (int y = std::max(int(at.y - radius), 0);
       y < std::min(int(at.y + radius) + 2, picture.height); ++y) {
    for (int x = std::max(int(at.x - radius), 0);
         x < std::min(int(at.x + radius) + 2, picture.width); ++x) {
      const float cover =
          opacity *
          std::clamp(radius + 0.5F - std::hypot(float(x) - at.x, float(y) - at.y), 0.F, 1.F);
      Colour& pixel = picture.pixels[size_t(y) * picture.width + x];
      for (int c = 0; c < 3; ++c)
        pixel[c] = uint8_t(std::lround(std::lerp(float(pixel[c]), float(colour[c]), cover)));
    }
  }
}

void draw_line(Picture& picture, const kernels::Point2& from, const kernels::Point2& to,
               float radius, const Colour& colour) {
  const double dx = to.x - from.x;
  const double dy = to.y - from.y;
  double first = 0;  // [first, last] is the fraction of the line that crosses the picture
  double last = 1;
  for (const auto& [start, run, size] :
       {std::tuple{from.x, dx, picture.width}, {from.y, dy, picture.height}}) {
    const double one = (-radius - start) / run;
    const double other = (float(size) + radius - start) / run;
    first = std::fmax(first, std::fmin(one, other));
    last = std::fmin(last, std::fmax(one, other));
  }
  const double pixels = (last - first) * std::hypot(dx, dy);
  if (!(pixels >= 0 && pixels < 1e6)) return;
  const int steps = int(2 * pixels) + 1;
  for (int i = 0; i <= steps; ++i) {
    const double along = std::lerp(first, last, double(i) / steps);
    draw_dot(picture, {float(from.x + along * dx), float(from.y + along * dy)}, radius, colour);
  }
}

}  // namespace ingot
