// Landmarks drawn on a picture. Sizes are in its pixels.
#pragma once

#include "models/star/predictor.h"

namespace ingot::star {

void draw_points(Picture& picture, const Points& points, float radius, const Colour& colour);
// Each point, with its ellipse.
void draw_landmarks(Picture& picture, const Landmarks& landmarks, float radius);

}  // namespace ingot::star
