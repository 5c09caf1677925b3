// Anti-aliased dots and lines, clipped to the picture. Sizes are in pixels.
#pragma once

#include "io/image/picture.h"
#include "kernels/core/pictures.h"

namespace ingot {

void draw_dot(Picture& picture, const kernels::Point2& at, float radius, const Colour& colour,
              float opacity = 1);
void draw_line(Picture& picture, const kernels::Point2& from, const kernels::Point2& to,
               float radius, const Colour& colour);

}  // namespace ingot
