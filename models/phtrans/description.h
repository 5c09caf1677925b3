// What a model file says of one PHTrans network, and of the coarse model that a fine one carries.
#pragma once

#include "models/model_file.h"
#include "models/phtrans/config.h"
#include "models/phtrans/network.h"
#include "models/segmentation/labels.h"
#include "models/segmentation/scan.h"

namespace ingot::phtrans {

constexpr double kDefaultLocatingShare = 0.1;

// The metadata that a model file stores beside the weights.
struct Description {
  // `labels` are the data set's. A coarse network merges them into one foreground class.
  Description(const Settings& settings, segmentation::LabelScheme labels);
  static Description from_json(const Json& tree);
  Json to_json() const;

  // Returns the classes that the network predicts.
  segmentation::LabelScheme outputs() const;
  segmentation::ReadOptions read_options(const Config& config) const;

  Settings network;  // only the `network` section, as it was given
  Architecture architecture;
  bool fine;
  bool oriented;  // preprocessing.orient: use RAS, and not the data's majority orientation
  segmentation::LabelScheme labels;

  // The rest come from the training data. Converted models, and those of format 1, lack them.
  std::string orientation = {};
  std::optional<Vector3> spacing = {};           // the median
  std::vector<double> smallest_components = {};  // see segmentation::smallest_components
  // The fine stage's crop covers each coarse component larger than this fraction of the largest.
  double locating_share = kDefaultLocatingShare;
};

// Reads the model that coarse.model names.
ModelFile read_coarse(const Config& config, const PendingModels& pending_models = {});
// Returns the model that coarse.model names, if this command sets that key or there is no `stored`
// model yet. Otherwise returns the coarse model embedded in `stored`, if any.
std::optional<ModelFile> find_coarse(const Config& config, const ModelFile* stored,
                                     const PendingModels& pending_models = {});

// Embeds the coarse model's parameters and description in the fine model.
ModelFile with_coarse(ModelFile fine, const std::optional<ModelFile>& coarse);
// Returns the model's weights, without Swin's buffers or an embedded coarse model.
NamedTensors own_parameters(const ModelFile& model);

// Refuses a coarse model that was trained in another orientation than the fine one.
void check_same_orientation(const ModelFile& coarse, const std::string& orientation);

}  // namespace ingot::phtrans
