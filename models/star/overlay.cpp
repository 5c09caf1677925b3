#include "models/star/overlay.h"

#include <numbers>

#include "io/image/drawing.h"

namespace ingot::star {
namespace {

void draw_ellipse(Picture& picture, const Point2& centre, const Ellipse& ellipse, float radius,
                  const Colour& colour) {
  constexpr float kTurn = 2 * std::numbers::pi_v<float>;
  const float cosine = std::cos(ellipse.degrees * kTurn / 360);
  const float sine = std::sin(ellipse.degrees * kTurn / 360);
  const kernels::Affine2 from_circle{ellipse.major * cosine, -ellipse.minor * sine,  centre.x,
                                     ellipse.major * sine,   ellipse.minor * cosine, centre.y};
  const int dots = int(std::fmin(kTurn * ellipse.major / std::max(2 * radius, 1.F), 2000.F)) + 1;
  for (int i = 0; i < dots; ++i) {
    const float angle = kTurn * float(i) / float(dots);
    draw_dot(picture, from_circle({std::cos(angle), std::sin(angle)}), radius, colour, 0.3F);
  }
}

}  // namespace

void draw_points(Picture& picture, const Points& points, float radius, const Colour& colour) {
  for (const Point2& point : points) draw_dot(picture, point, radius, colour);
}

void draw_landmarks(Picture& picture, const Landmarks& landmarks, float radius) {
  for (size_t i = 0; i < landmarks.points.size(); ++i)
    draw_ellipse(picture, landmarks.points[i], landmarks.ellipses[i], radius / 4, class_colour(1));
  draw_points(picture, landmarks.points, radius, class_colour(4));
}

}  // namespace ingot::star
