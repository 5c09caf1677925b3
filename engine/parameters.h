// A network's parameters, in flat buffers that any number of programs share.
#pragma once

#include "engine/graph.h"

namespace ingot {

struct ParameterSpec {
  std::string name;    // as in upstream's state_dict
  Shape file_shape;    // in PyTorch's axis order
  Shape file_strides;  // the stride in storage of each of those axes
  TensorType type;     // as stored, in float32
  float initial_mean = 0;
  float initial_stddev = 0;
  bool initially_uniform = false;           // otherwise normal
  bool is_bias = false;                     // decayed like a vector, although it has several axes
  std::vector<float> initial_pattern = {};  // if given, it is tiled and replaces the mean
};

struct Parameter {
  ParameterSpec spec;
  Variable value;  // what graphs read: a filter in the compute type, anything else in float32
  Variable gradient;
  int64_t offset = 0;  // in every flat buffer
};

class ParameterStore {
 public:
  explicit ParameterStore(DType compute) : compute_(compute) {}

  // Declaring a name again returns the same parameter, which is how programs share weights.
  const Parameter& declare(ParameterSpec spec);
  const std::deque<Parameter>& parameters() const { return parameters_; }

  // Allocates the flat buffers, after which no new parameter may be declared. Those in `trained`
  // come first, in that order, and form the buffers' trained prefix.
  void allocate(Device& device, std::span<const Parameter* const> trained = {});
  bool allocated() const { return bool(weights_); }
  // Returns a zero-filled store with the same layout and no gradients, as the EMA needs.
  ParameterStore twin(Device& device) const;

  void initialise(uint64_t seed) const;
  // Refuses tensors that are missing, unexpected, misshapen or not finite, and lists them.
  void load(const NamedTensors& tensors) const;
  NamedTensors save() const { return from_flat(weights_); }

  // These convert between a flat buffer, or its trained prefix, and tensors in PyTorch's layout.
  NamedTensors from_flat(const Variable& flat) const;
  HostTensor to_flat(const NamedTensors& tensors, int64_t elements) const;

  const Variable& weights() const { return weights_; }
  const Variable& working_copy() const { return working_copy_; }  // in bf16; empty for float32
  const Variable& gradients() const { return gradients_; }        // covers only the trained prefix
  size_t bytes() const;

 private:
  void place(Device& device, int64_t total, int64_t trained_total);

  DType compute_;
  std::deque<Parameter> parameters_;
  Variable weights_, working_copy_, gradients_;
};

}  // namespace ingot
