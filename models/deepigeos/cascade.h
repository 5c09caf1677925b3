// A P-Net alone, or an R-Net behind its frozen P-Net: their weights, and the graphs of their
// inputs.
#pragma once

#include <functional>

#include "engine/ops/segmentation/clicks.h"
#include "engine/runtime.h"
#include "io/tensors/safetensors.h"
#include "kernels/segmentation/geodesic.h"
#include "models/deepigeos/network.h"
#include "models/deepigeos/preprocess.h"

namespace ingot::deepigeos {

constexpr const char* kPnetPrefix = "pnet.";

// Upstream's geodesic scan takes the axes as (Z, X, Y). It stops long before it converges, so the
// order affects the result.
constexpr kernels::GeodesicParams kUpstreamScan{.axes = {2, 0, 1}};

// Returns the foreground and background clicks, given P-Net's mask.
using ClickSource = std::function<Value(Value proposal)>;

struct NetworkInput {
  Value channels;
  Value proposal = {};  // P-Net's mask; only for an R-Net
};

// The part of an R-Net's input that does not depend on the clicks.
struct Proposed {
  Value image, standardised, mask;
};

class Cascade {
 public:
  // `store` holds the last network's weights, and the cascade holds those of any P-Net before it.
  Cascade(const Architecture& last, std::optional<int> pnet_width, ParameterStore& store,
          Runtime& runtime);

  bool refines() const { return pnet_.has_value(); }
  int input_channels() const { return refines() ? kRefinementInputs : kProposalInputs; }
  // Builds the last network's input from one float channel with the scan's original intensities.
  NetworkInput input(Value image, const ClickSource& clicks);
  // These two split `input` for an R-Net, so that P-Net need not run again for each click.
  Proposed propose(Value image);
  Value refinement_input(const Proposed& proposed, Value clicks) const;
  Value logits(Value channels, Value key = {});

  // An R-Net's file holds its own tensors and, under "pnet.", its P-Net's.
  void load(const NamedTensors& tensors);
  // This store is allocated only for an R-Net.
  const ParameterStore& pnet_store() const { return pnet_store_; }

 private:
  Runtime& runtime_;
  Architecture last_;
  std::optional<Architecture> pnet_;
  ParameterStore& store_;
  ParameterStore pnet_store_;
};

// A case's image and labels on the device.
struct StoredCase {
  StoredCase(const std::string& name, const Sample& sample, Device& device);
  // Allocates nothing, so that the caller can place the variables in its own buffer.
  StoredCase(const std::string& name, const Index3& size, float lowest);

  Index3 size() const { return labels.type().size(); }

  Variable image, labels;
  float min_intensity;
  int32_t stream;  // the random stream, which depends only on the case's name
};

// Returns the key for a case's random numbers at a step.
Value sample_key(uint64_t seed, const StoredCase& stored, Value step);
// Returns the key that validation and evaluation use, so that a case always gets the same clicks.
Value fixed_key(uint64_t seed, const StoredCase& stored, Graph& graph);
ClickSource simulated_clicks(const kernels::ClickParams& params, Value labels, Value key);

}  // namespace ingot::deepigeos
