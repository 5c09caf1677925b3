// A P-Net alone, or an R-Net behind its frozen P-Net: their weights, and how a volume reaches them.
#pragma once

#include <functional>

#include "engine/runtime.h"
#include "kernels/segmentation/geodesic.h"
#include "models/deepigeos/network.h"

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
  Cascade(const Architecture& last, std::optional<int> pnet_width, Runtime& runtime);

  bool refines() const { return pnet_.has_value(); }
  int input_channels() const { return refines() ? kRefinementInputs : kProposalInputs; }
  // The last network's. An optimizer may allocate it; `load` does if none has.
  ParameterStore& store() { return store_; }

  // From one float plane with the scan's own intensities to what the last network reads.
  NetworkInput input(Value image, const Clicker& clicks);
  // That in two parts, for an R-Net.
  Proposed propose(Value image);
  Value refinement_input(const Proposed& proposed, Value clicks) const;
  Value logits(Value channels, Value key = {});

  // An R-Net's tensors are its own and, under "pnet.", its P-Net's.
  NamedTensors save() const;
  void load(const NamedTensors& tensors);
  void load_pnet(const NamedTensors& tensors) const { pnet_store_.load(tensors); }
  void initialise(uint64_t seed) const;
  size_t bytes() const { return store_.bytes() + (refines() ? pnet_store_.bytes() : 0); }

 private:
  Runtime& runtime_;
  Architecture last_;
  std::optional<Architecture> pnet_;
  ParameterStore store_, pnet_store_;
};

}  // namespace ingot::deepigeos
