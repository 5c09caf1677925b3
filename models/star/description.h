// All that a model file says beside its weights.
#pragma once

#include "models/star/network.h"

namespace ingot::star {

// How the faces' squares lay about their landmarks in training, in sides of the landmarks' own
// square.
struct Framing {
  float side = 1;
  Point2 offset = {0, 0};

  Square around(const Points& points) const {
    const Square tight = square_around(points);
    return {{tight.centre.x + offset.x * tight.side, tight.centre.y + offset.y * tight.side},
            side * tight.side};
  }
};

struct Description {
  Architecture architecture;
  Scheme scheme;
  Framing framing = {};
  std::string held_out_from = {};  // in words
  std::vector<std::string> held_out = {};

  Json to_json() const;
  static Description from_json(const Json& tree);
};

}  // namespace ingot::star
