// From the engine's forward ops to ONNX's, which are channels-first and have no padding.
#pragma once

#include "engine/op.h"
#include "io/tensors/onnx_file.h"

namespace ingot::exporting {

using Name = OnnxFile::Name;

class Translator {
 public:
  struct Weights {
    const NamedTensors& parameters;  // as a model file holds them, which is as ONNX wants them
    std::string prefix;              // of their names in ONNX
    Device& device;                  // for reading the graph's constants
  };

  // A `planar` network's tensors have no depth.
  Translator(OnnxFile& file, Weights weights, Value image, const Name& image_name, bool planar);

  // Adds the nodes that the value needs and the file lacks.
  Name operator()(Value value);
  // x plus a vector of channels. A convolution that only this reads takes it as its own.
  Name biased(Value x, Value bias);
  // A parameter, or a constant that is made of them.
  Name weight(Value value) { return constant_of(value, 0); }
  Name per_channel(Value value) { return constant_of(value, rank_ - 1); }
  Name sigmoid(const Name& x);
  // For a value that is a further input of the file.
  void bind(Value value, const Name& name) { names_[value.id] = name; }

  OnnxFile& file() { return file_; }

 private:
  Name translate(Value y);
  Name convolution(Value y, Value bias = {});
  Name instance_norm(Value y);
  Name batch_norm(Value y);
  Name layer_norm(Value y);
  Name repeated(const Name& x);
  Name gelu(const Name& x);
  Name leaky_relu(const Name& x, float slope);

  HostTensor evaluate(Value value) const;
  // With axes of one added at its end, up to `rank`.
  Name constant_of(Value value, size_t rank);
  Shape spatial(const Index3& values) const {
    return {values.begin() + (rank_ == 4), values.end()};
  }

  OnnxFile& file_;
  Weights weights_;
  size_t rank_;
  std::vector<std::vector<int>> users_;
  std::map<int, Name> names_;
};

// In attention.cpp, landmarks.cpp, detection.cpp and denoiser.cpp.
Name window_attention(Translator& translator, Value y);
Name coordinate_channels(Translator& translator, Value y);
// The points and covariances: in ONNX, and from the engine's moments of one sample.
void add_landmark_outputs(Translator& translator, Value moments);
NamedTensors landmark_outputs(const HostTensor& moments);
// Nothing unless it is an op on slots.
std::optional<Name> detection_op(Translator& translator, Value y);
// With the input `camera`, which the second gives for one of the engine's views.
void add_object_outputs(Translator& translator, Value objects);
HostTensor camera_input(const HostTensor& views);
// Nothing unless it is one of its own. Time features add the input `timestep`.
std::optional<Name> denoiser_op(Translator& translator, Value y);

}  // namespace ingot::exporting
