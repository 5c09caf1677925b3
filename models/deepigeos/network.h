// The architecture that P-Net and R-Net share.
#pragma once

#include "layers/blocks.h"

namespace ingot::deepigeos {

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

}  // namespace ingot::deepigeos
