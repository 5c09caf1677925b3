// What a set of landmarks means: their edges, their mirror images, and the distance that scales
// errors.
#pragma once

#include "io/annotations/faces/annotations.h"
#include "io/config/settings.h"

namespace ingot::star {

using Indices = std::vector<int>;

struct Scheme {
  static constexpr int kMaxPoints = 1024;
  static constexpr int kMaxEdges = 64;

  std::string name;
  int count = 0;
  std::vector<Indices> edges = {};  // a loop ends with its first point
  Indices opposite = {};            // empty if it is not known, and faces cannot be mirrored
  // Errors are divided by the distance between the means of two groups or, with none, by the longer
  // side of the landmarks' box.
  std::vector<Indices> between = {};
  double threshold = 0.1;  // of the NME, for the failure rate and the area under the curve
  float mirror_shift = 0;  // upstream mirrors COFW's points about a line one pixel off

  // `usual_count` is the data's, for where the settings name neither a definition nor a count.
  static Scheme from(const Settings& settings, int usual_count);
  // With any changes that the `metric` settings make.
  Scheme measured_as(const Settings& settings) const;

  double distance(const Points& points) const;
  std::string distance_text() const;

  Json to_json() const;
  static Scheme from_json(const Json& tree);
};

// WFLW, 300W, 300VW and COFW.
std::vector<std::string> definition_names();

}  // namespace ingot::star
