// A network's parameters, in flat buffers that any number of programs share.
#pragma once

#include "engine/graph.h"

namespace ingot {

struct ParameterSpec {
  std::string name;    // upstream's
  Shape file_shape;    // in PyTorch's axis order
  Shape file_strides;  // the step in storage that each of those axes takes
  TensorType type;     // as stored, in float32
  float initial_mean = 0;
  float initial_stddev = 0;
  bool initially_uniform = false;  // and not normal
  bool is_bias = false;            // although it has several axes, and so is decayed as vectors are
  std::vector<float> initial_pattern = {};  // if given, it repeats in place of the mean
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

  // A name that is declared again gives the same parameter, which is how programs share weights.
  const Parameter& declare(ParameterSpec spec);
  const std::deque<Parameter>& parameters() const { return parameters_; }

  // Lays the parameters out, with those in `trained` first and in that order, and ends declaring.
  void allocate(Device& device, std::span<const Parameter* const> trained = {});
  bool allocated() const { return bool(weights_); }
  // Another store with this one's layout, which holds zeros and no gradients.
  ParameterStore twin(Device& device) const;

  void initialise(uint64_t seed) const;
  // Refuses tensors that are missing, unexpected, misshapen or not finite, and lists them.
  void load(const NamedTensors& tensors) const;
  NamedTensors save() const { return from_flat(weights_); }

  // Between a flat buffer, or its trained front, and tensors as files hold them.
  NamedTensors from_flat(const Variable& flat) const;
  HostTensor to_flat(const NamedTensors& tensors, int64_t elements) const;

  const Variable& weights() const { return weights_; }
  const Variable& working_copy() const { return working_copy_; }  // empty in float32
  const Variable& gradients() const { return gradients_; }        // of the trained front only
  size_t bytes() const;

 private:
  void place(Device& device, int64_t total, int64_t trained_total);

  DType compute_;
  std::deque<Parameter> parameters_;
  Variable weights_, working_copy_, gradients_;
};

}  // namespace ingot
