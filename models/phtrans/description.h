// What a model file says of one PHTrans network.
#pragma once

#include "models/phtrans/architecture.h"
#include "models/segmentation/labels.h"

namespace ingot::phtrans {

bool is_fine(const Settings& settings);
double margin_of(const Settings& settings);

struct Description {
  // `labels` are the data's. A coarse network learns them all as one.
  Description(const Settings& settings, segmentation::LabelScheme labels);
  static Description from_json(const Json& tree);
  Json to_json() const;

  // What the network tells apart.
  segmentation::LabelScheme outputs() const;

  Settings network;  // that section alone, as it was given
  Architecture architecture;
  bool fine;
  bool oriented;  // scans are flipped to run right, forwards and up
  segmentation::LabelScheme labels;
  std::vector<std::string> held_out = {};
};

}  // namespace ingot::phtrans
