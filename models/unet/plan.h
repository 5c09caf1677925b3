// All that nnU-Net derives from a data set. Sizes and spacings are in the network's axis order.
#pragma once

#include "io/config/settings.h"
#include "io/volume/geometry.h"
#include "models/model_file.h"
#include "models/segmentation/labels.h"
#include "models/unet/config.h"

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
  std::vector<std::string> validation;
  std::string orientation = {};   // that scans are turned to; a converted model may have none
  bool lateral_mirroring = true;  // whether left and right may be mirrored into each other

  Json to_json() const;
  // Refuses values that no plan could have.
  static Description from_json(const Json& tree);
};

Json to_json(const Preprocessing& preprocessing);
// Whether a network can be built from it.
bool is_valid(const Plan& plan, size_t channels);

// The mirrors that training and prediction share.
struct Mirroring {
  unsigned axes = 0;  // a bit for each of the network's
  segmentation::MirrorPairs pairs;

  Mirroring(const Config& config, const Description& description);
};

// For a new model: false, with a note, if a class has a side and is not in
// augmentation.mirror_pairs, or if that is empty and the pretrained model had sides.
bool allows_lateral_mirroring(const Config& config, const segmentation::LabelScheme& scheme,
                              const ModelFile* pretrained);

// A half turn within a slice, after a mirror from front to back, is a mirror from left to right.
bool half_turns_would_swap_sides(const Mirroring& mirroring, const Description& description);

}  // namespace ingot::unet
