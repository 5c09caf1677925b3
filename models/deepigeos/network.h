// The architecture that P-Net and R-Net share, and what a model file says of it.
#pragma once

#include <optional>

#include "io/documents.h"
#include "layers/blocks.h"

namespace ingot::deepigeos {

// The architecture that P-Net and R-Net share.
constexpr int kProposalInputs = 1;
constexpr int kRefinementInputs = 4;

struct Architecture {
  static constexpr int kNarrowest = 4;  // its side outputs have a quarter of its width
  static constexpr int kWidest = 512;

  int width = 16;
  int classes = 2;
  float dropout = 0;
  bool uniform_init = false;
};

// Gives logits. Without a sample's key there is no dropout.
Value network(const Scope& scope, Value x, const Architecture& architecture, Value key = {});

// What a P-Net or R-Net model says of itself, beside its weights.
struct Description {
  static constexpr double kFinestSpacing = 1e-4;
  static constexpr double kCoarsestSpacing = 1e3;

  std::vector<std::string> channel_names;  // of the data that it was trained on
  int channel = 0;                         // the one that it reads
  double spacing = 1;                      // in millimetres, along every axis
  int width = 0;
  std::optional<int> pnet_width = {};  // only an R-Net has one
  std::vector<std::string> validation = {};

  const std::string& channel_name() const { return channel_names[channel]; }

  Json to_json() const;
  static Description from_json(const Json& tree);
};

}  // namespace ingot::deepigeos
