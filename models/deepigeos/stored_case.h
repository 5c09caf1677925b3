// A case on the device, and its random draws.
#pragma once

#include "engine/ops/segmentation/clicks.h"
#include "io/tensors/safetensors.h"
#include "models/deepigeos/cascade.h"
#include "models/deepigeos/preprocess.h"

namespace ingot::deepigeos {

struct StoredCase {
  StoredCase(const std::string& name, const Sample& sample, Device& device);
  // One that has no memory of its own. Its tensors "image" and "labels" are opened for each use.
  StoredCase(const std::string& name, const Sample& sample,
             std::function<std::shared_ptr<const MappedTensors>()> opener);

  // Makes the variables hold it.
  void bring() const;

  Index3 size() const { return labels.type().size(); }

  Variable image, labels;
  float darkest;
  int32_t stream;  // of random numbers: it depends on the case's name alone
  std::function<std::shared_ptr<const MappedTensors>()> open;
};

// A case's random draws at a step.
Value sample_key(uint64_t seed, const StoredCase& stored, Value step);
// Those that validation and evaluation use, so that a case gets the same clicks each time.
Value fixed_key(uint64_t seed, const StoredCase& stored, Graph& graph);
Clicker simulated_clicks(const kernels::ClickParams& params, Value labels, Value key);

}  // namespace ingot::deepigeos
