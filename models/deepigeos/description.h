// What a P-Net or R-Net model says of itself, beside its weights.
#pragma once

#include <optional>

#include "io/documents.h"

namespace ingot::deepigeos {

struct Description {
  static constexpr double kFinestSpacing = 1e-4;
  static constexpr double kCoarsestSpacing = 1e3;

  std::vector<std::string> channel_names;  // of the data that it was trained on
  int channel = 0;                         // the one that it reads
  double spacing = 1;                      // in millimetres, along every axis
  int width = 0;
  std::optional<int> pnet_width = {};  // only an R-Net has one
  std::vector<std::string> held_out = {};

  const std::string& channel_name() const { return channel_names[channel]; }

  Json to_json() const;
  static Description from_json(const Json& tree);
};

}  // namespace ingot::deepigeos
