// The architecture that P-Net and R-Net share, and what a model file says of it.
#pragma once

#include <optional>

#include "io/documents.h"
#include "layers/blocks.h"

namespace ingot::deepigeos {

// The input channels of P-Net, and of R-Net: the image, P-Net's mask and two geodesic maps.
constexpr int kProposalInputs = 1;
constexpr int kRefinementInputs = 4;

struct Architecture {
  static constexpr int kMinWidth = 4;  // its side outputs have a quarter of its width
  static constexpr int kMaxWidth = 512;

  int width = 16;
  int classes = 2;
  float dropout = 0;
  bool uniform_init = false;
};

// Returns the logits. Dropout applies only if a random `key` is given.
Value network(const Scope& scope, Value x, const Architecture& architecture, Value key = {});

// The metadata that a model file stores beside the weights.
struct Description {
  static constexpr double kMinSpacing = 1e-4;
  static constexpr double kMaxSpacing = 1e3;

  std::vector<std::string> channel_names;  // of the training data
  int channel = 0;                         // the one that the network reads
  double spacing = 1;                      // in millimetres, along every axis
  int width = 0;
  std::optional<int> pnet_width = {};  // only an R-Net has one

  const std::string& channel_name() const { return channel_names[channel]; }

  Json to_json() const;
  static Description from_json(const Json& tree);
};

}  // namespace ingot::deepigeos
