// STAR's stacked hourglass network, its landmark scheme, and the description of both that a model
// file stores. Parameters have upstream's names.
#pragma once

#include "engine/distributed/process_group.h"
#include "io/annotations/faces/annotations.h"
#include "io/config/settings.h"
#include "layers/scope.h"

namespace ingot::star {

using Indices = std::vector<int>;

// What a set of landmarks means: the edges that join them, their left-right pairs, and the distance
// that normalises errors.
struct Scheme {
  static constexpr int kMaxPoints = 1024;
  static constexpr int kMaxEdges = 64;

  std::string name;
  int count = 0;
  std::vector<Indices> edges = {};  // a loop ends with its first point
  Indices opposite = {};  // each point's mirror partner; if empty, faces are never mirrored
  // Errors are divided by the distance between the means of these two groups of points or, if there
  // are none, by the longer side of the landmarks' bounding box.
  std::vector<Indices> between = {};
  double threshold = 0.1;  // of the NME, for the failure rate and the area under the curve
  float mirror_shift = 0;  // upstream mirrors COFW's points about a line one pixel off

  // `usual_count` is the data's most common number of points. It applies if the settings give
  // neither a definition nor a count.
  static Scheme from(const Settings& settings, int usual_count);
  // Returns a copy with the normalising distance and threshold that the settings ask for.
  Scheme measured_as(const Settings& settings) const;

  double distance(const Points& points) const;
  std::string distance_text() const;

  Json to_json() const;
  static Scheme from_json(const Json& tree);
};

struct Architecture {
  int size = 256;  // of a crop
  int stacks = 4;
  int levels = 4;
  int channels = 256;
  bool coordinates = true;  // upstream's add_coord
  bool attention = true;    // upstream's use_AAM: point and edge maps

  // Reads the `network` section of a recipe or of a model's description.
  static Architecture from(const Settings& settings);
  Json to_json() const;
};

// `points` and `edges` are absent without attention, and `edges` also if the scheme has none.
struct StackOutputs {
  Value input, hourglass, heat, points, edges;
  Value moments;  // of the fused map; see kernels/landmarks/heat_maps.h
};

// Builds the network. It calls `each` right after each stack, so that the backward pass computes
// that stack's loss gradients only when it needs them. If `training` is not null, the batch norms
// are in training mode and are synchronised over that group.
void network(const Scope& scope, Value image, const Architecture& architecture,
             const Scheme& scheme, const ProcessGroup* training,
             const std::function<void(int stack, const StackOutputs&)>& each);

// These add and remove the buffers that upstream's state_dict has and Ingot never reads.
NamedTensors with_buffers(NamedTensors weights, const Architecture& architecture,
                          const Scheme& scheme, int64_t steps);
NamedTensors without_buffers(NamedTensors weights);

// The mean size and offset of the training crops, in units of the side of the landmarks' bounding
// square. Prediction frames faces the same way.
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

  Json to_json() const;
  static Description from_json(const Json& tree);
};

}  // namespace ingot::star
