// STAR's stacked hourglass under upstream's names, its landmark scheme, and what a model file says
// of both.
#pragma once

#include "engine/distributed/process_group.h"
#include "io/annotations/faces/annotations.h"
#include "io/config/settings.h"
#include "layers/scope.h"

namespace ingot::star {

// What a set of landmarks means: their edges, their mirror images, and the distance that scales
// errors.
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

// STAR's stacked hourglass, with upstream's names.
struct Architecture {
  int size = 256;  // of a crop
  int stacks = 4;
  int levels = 4;
  int channels = 256;
  bool coordinates = true;  // upstream's add_coord
  bool attention = true;    // upstream's use_AAM: point and edge maps

  // From a recipe's `network` section, or a model's.
  static Architecture from(const Settings& settings);
  Json to_json() const;
};

// Without attention, the heat maps are all that there is. Without edges, so are the point maps.
struct StackOutputs {
  Value input, hourglass, heat, points, edges;
  Value moments;  // of the fused map; see kernels/landmarks/heat_maps.h
};

// Calls `each` as soon as a stack is whole, so that its loss's gradients are made only when they
// are needed. With a rank, the batch norms train, over the samples of all ranks.
void network(const Scope& scope, Value image, const Architecture& architecture,
             const Scheme& scheme, const ProcessGroup* training,
             const std::function<void(int stack, const StackOutputs&)>& each);

// Files also hold the buffers that upstream's network has, and nothing here reads.
NamedTensors with_buffers(NamedTensors weights, const Architecture& architecture,
                          const Scheme& scheme, int64_t steps);
NamedTensors without_buffers(NamedTensors weights);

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
  std::string validation_source = {};  // in words
  std::vector<std::string> validation = {};

  Json to_json() const;
  static Description from_json(const Json& tree);
};

}  // namespace ingot::star
