// STAR's stacked hourglass, with upstream's names.
#pragma once

#include "engine/distributed/process_group.h"
#include "layers/scope.h"
#include "models/star/scheme.h"

namespace ingot::star {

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

}  // namespace ingot::star
