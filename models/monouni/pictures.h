// Objects drawn on their frame, and from above.
#pragma once

#include "io/annotations/camera.h"
#include "io/image/picture.h"

namespace ingot::monouni {

// In the colours of their classes, with a cross on each front. `scale` is the picture's size over
// the frame's.
void draw_boxes(Picture& picture, const Camera& camera, std::span<const RoadObject> objects,
                float scale = 1);

// The camera is at the bottom, and the grid's lines are 10 m apart. Truths are white.
Picture view_from_above(const Camera& camera, std::span<const RoadObject> truths,
                        std::span<const RoadObject> found);

// Each pixel is the mean of a square of `factor` by `factor`.
Picture shrunk(const Picture& picture, int factor);

}  // namespace ingot::monouni
