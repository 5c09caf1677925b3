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
  bool masked = false;  // apply the z-score only inside the nonzero mask
  // CT only: the clipping range and the moments of the whole data set's foreground.
  double lowest = 0, highest = 0, mean = 0, stddev = 1;

  static Scheme scheme_of(std::string channel_name);
};

struct Preprocessing {
  Index3 transpose{0, 1, 2};  // the reoriented scan's axis for each network axis
  Vector3 spacing{1, 1, 1};
  std::vector<Normalisation> channels = {};
  bool planar = false;     // the network is 2D, and a scan keeps its own spacing along axis 0
  bool in_pixels = false;  // the training files had no spacing, so every scan's is taken to be 1

  template <class Triple>
  Triple transposed(const Triple& in_file_order) const {
    return {in_file_order[transpose[0]], in_file_order[transpose[1]], in_file_order[transpose[2]]};
  }
  // Turns plan.patch into the network's order. A 2D network ignores the size across its slices.
  Index3 patch_of(const Index3& in_file_order) const;
  int network_axis(int file_axis) const {
    return int(std::ranges::find(transpose, file_axis) - transpose.begin());
  }
};

constexpr size_t kMaxStages = 32;
constexpr int kMaxBlocks = 64;

struct Stage {
  int features;
  Index3 kernel;
  Index3 stride;
  int blocks = 2;         // the encoder's residual blocks, or its convolutions if it is plain
  int decoder_convs = 2;  // the deepest stage has no decoder
};

// A 2D plan has a size of 1 along axis 0.
struct Plan {
  Preprocessing preprocessing;
  Index3 patch;
  std::vector<Stage> stages;
  int batch = 2;
  bool batch_dice = false;
  bool residual = false;  // the encoder is
  bool cascade = false;   // the network also takes the labels that a 3d_lowres model predicts

  // The product of the strides, which must divide the size of the network's input.
  Index3 size_multiple() const {
    Index3 multiple{1, 1, 1};
    for (const Stage& stage : stages) {
      for (int a = 0; a < 3; ++a) multiple[a] *= stage.stride[a];
    }
    return multiple;
  }
};

// The metadata that a model file stores beside the weights.
struct Description {
  std::vector<std::string> channel_names;
  segmentation::LabelScheme scheme;
  Plan plan;

  std::string orientation = {};   // of the training scans; a converted model may have none
  bool lateral_mirroring = true;  // whether left and right may be mirrored into each other

  // The one-hot channels that follow the image's in the network's input.
  int previous_classes() const {
    return plan.cascade ? scheme.targets.label_count - 1 - int(scheme.targets.ignored_label >= 0)
                        : 0;
  }
  int input_channels() const { return int(channel_names.size()) + previous_classes(); }

  Json to_json() const;
  // Refuses values that no plan could have.
  static Description from_json(const Json& tree);
};

using Folds = std::vector<const ModelFile*>;

inline Folds addresses_of(const std::vector<ModelFile>& models) {
  Folds all;
  for (const ModelFile& model : models) all.push_back(&model);
  return all;
}

Json to_json(const Preprocessing& preprocessing);
// Whether a network can be built from the plan.
bool is_valid(const Plan& plan, size_t channels);

// The mirroring that augmentation and test-time augmentation share.
struct Mirroring {
  unsigned axes = 0;  // one bit for each of the network's axes
  segmentation::MirrorPairs pairs;

  Mirroring(const Config& config, const Description& description);
};

// Decides whether a new model may mirror left and right. It may not if a class has a side and is
// not in augmentation.mirror_pairs, or if that is empty and the pretrained model kept the sides
// apart. Logs the reason.
bool allows_lateral_mirroring(const Config& config, const segmentation::LabelScheme& scheme,
                              const ModelFile* pretrained);

// Whether 180-degree rotations must be off because classes have sides. Within a slice, such a
// rotation and a front-to-back mirror combine into a left-to-right mirror.
bool half_turns_would_swap_sides(const Mirroring& mirroring, const Description& description);

}  // namespace ingot::unet
