// What a model file says of one PHTrans network.
#pragma once

#include "models/phtrans/architecture.h"
#include "models/segmentation/labels.h"
#include "models/segmentation/scan.h"

namespace ingot::phtrans {

bool is_fine(const Settings& settings);
double margin_of(const Settings& settings);

constexpr double kUsualLocatingShare = 0.1;

struct Description {
  // `labels` are the data's. A coarse network learns them all as one.
  Description(const Settings& settings, segmentation::LabelScheme labels);
  static Description from_json(const Json& tree);
  Json to_json() const;

  // What the network tells apart.
  segmentation::LabelScheme outputs() const;
  segmentation::ReadOptions read_options(const Settings& settings) const;

  Settings network;  // that section alone, as it was given
  Architecture architecture;
  bool fine;
  bool oriented;  // preprocessing.orient: to RAS, and not to the data's usual orientation
  segmentation::LabelScheme labels;
  std::vector<std::string> held_out = {};
  // The rest come from the training data. Converted models, and those of format 1, lack them.
  std::string orientation = {};
  std::optional<Vector3> spacing = {};           // the median
  std::vector<double> smallest_components = {};  // by output: see components.h
  // The fine stage's box holds each coarse component that has over this share of the largest.
  double locating_share = kUsualLocatingShare;
};

}  // namespace ingot::phtrans
