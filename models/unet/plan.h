// All that nnU-Net derives from a data set. Sizes and spacings are in the network's axis order.
#pragma once

#include "io/volume/geometry.h"
#include "models/segmentation/labels.h"

namespace ingot::unet {

struct Normalisation {
  enum class Scheme : uint8_t { z_score, ct, none, rescale_to_0_1, rgb_to_0_1 };

  Scheme scheme = Scheme::z_score;
  bool masked = false;  // a z-score measures and changes only what is inside the nonzero mask
  // CT's, from the foreground of the whole data set.
  double lowest = 0, highest = 0, mean = 0, stddev = 1;

  static Scheme scheme_of(std::string channel_name);
};

struct Preprocessing {
  Index3 transpose{0, 1, 2};  // the turned scan's axis for each of the network's
  Vector3 spacing{1, 1, 1};
  std::vector<Normalisation> channels = {};

  template <class Triple>
  Triple transposed(const Triple& in_file_order) const {
    return {in_file_order[transpose[0]], in_file_order[transpose[1]], in_file_order[transpose[2]]};
  }
  int network_axis(int file_axis) const {
    return int(std::ranges::find(transpose, file_axis) - transpose.begin());
  }
};

struct Stage {
  int features;
  Index3 kernel;
  Index3 stride;
};

struct Plan {
  Preprocessing preprocessing;
  Index3 patch;
  std::vector<Stage> stages;
  int batch;
  bool batch_dice;
};

// What a model file says beside its weights.
struct Description {
  std::vector<std::string> channel_names;
  segmentation::LabelScheme scheme;
  Plan plan;
  std::vector<std::string> held_out;
  std::string orientation = {};   // that scans are turned to; a converted model may have none
  bool lateral_mirroring = true;  // whether left and right may be mirrored into each other

  Json to_json() const;
  // Refuses values that no plan could have.
  static Description from_json(const Json& tree);
};

Json to_json(const Preprocessing& preprocessing);
// Whether a network can be built from it.
bool is_valid(const Plan& plan, size_t channels);

}  // namespace ingot::unet
