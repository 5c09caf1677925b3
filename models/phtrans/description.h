// What a model file says of one PHTrans network, and of the coarse model that a fine one carries.
#pragma once

#include "models/model_file.h"
#include "models/phtrans/config.h"
#include "models/phtrans/network.h"
#include "models/segmentation/labels.h"
#include "models/segmentation/scan.h"

namespace ingot::phtrans {

// What a model file says of one PHTrans network.
constexpr double kUsualLocatingShare = 0.1;

struct Description {
  // `labels` are the data's. A coarse network learns them all as one.
  Description(const Settings& settings, segmentation::LabelScheme labels);
  static Description from_json(const Json& tree);
  Json to_json() const;

  // What the network tells apart.
  segmentation::LabelScheme outputs() const;
  segmentation::ReadOptions read_options(const Config& config) const;

  Settings network;  // that section alone, as it was given
  Architecture architecture;
  bool fine;
  bool oriented;  // preprocessing.orient: to RAS, and not to the data's usual orientation
  segmentation::LabelScheme labels;
  std::vector<std::string> validation = {};
  // The rest come from the training data. Converted models, and those of format 1, lack them.
  std::string orientation = {};
  std::optional<Vector3> spacing = {};           // the median
  std::vector<double> smallest_components = {};  // by output: see components.h
  // The fine stage's box holds each coarse component that has over this share of the largest.
  double locating_share = kUsualLocatingShare;
};

// The one that `coarse.model` names, if this command sets that or there is no `stored` model yet.
// Otherwise the one that `stored` carries.
std::optional<ModelFile> find_coarse(const Config& config, const ModelFile* stored,
                                     const PendingModels& pending_models = {});

ModelFile with_coarse(ModelFile fine, const std::optional<ModelFile>& coarse);
// Without the buffers, and without those of a coarse model.
NamedTensors own_parameters(const ModelFile& model);

// Refuses a coarse model that records another orientation than the fine one's.
void check_same_orientation(const ModelFile& coarse, const std::string& orientation);

}  // namespace ingot::phtrans
