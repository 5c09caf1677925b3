// A P-Net alone, or an R-Net behind its frozen P-Net: their weights, and how a volume reaches them.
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

// Upstream scans (Z, X, Y), and stops long before the result ceases to depend on that.
constexpr kernels::GeodesicParams kUpstreamScan{.axes = {2, 0, 1}};

// Gives the two sets of clicks, from P-Net's mask.
using Clicker = std::function<Value(Value proposal)>;

struct NetworkInput {
  Value channels;
  Value proposal = {};  // only for an R-Net
};

// What an R-Net reads that no click changes.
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
  // From one float plane with the scan's own intensities to what the last network reads.
  NetworkInput input(Value image, const Clicker& clicks);
  // That in two parts, for an R-Net.
  Proposed propose(Value image);
  Value refinement_input(const Proposed& proposed, Value clicks) const;
  Value logits(Value channels, Value key = {});

  // An R-Net's file holds its own tensors and, under "pnet.", its P-Net's.
  void load(const NamedTensors& tensors);
  // It is not allocated without a P-Net.
  const ParameterStore& pnet_store() const { return pnet_store_; }

 private:
  Runtime& runtime_;
  Architecture last_;
  std::optional<Architecture> pnet_;
  ParameterStore& store_;
  ParameterStore pnet_store_;
};

// A case on the device, and its random draws.
struct StoredCase {
  StoredCase(const std::string& name, const Sample& sample, Device& device);
  // The same with no memory, for the caller to place.
  StoredCase(const std::string& name, const Index3& size, float lowest);

  Index3 size() const { return labels.type().size(); }

  Variable image, labels;
  float darkest;
  int32_t stream;  // of random numbers: it depends on the case's name alone
};

// A case's random draws at a step.
Value sample_key(uint64_t seed, const StoredCase& stored, Value step);
// Those that validation and evaluation use, so that a case gets the same clicks each time.
Value fixed_key(uint64_t seed, const StoredCase& stored, Graph& graph);
Clicker simulated_clicks(const kernels::ClickParams& params, Value labels, Value key);

}  // namespace ingot::deepigeos
