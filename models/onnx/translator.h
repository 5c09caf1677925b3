// Translates the engine's forward ops to ONNX's, whose tensors are channels-first and unpadded.
#pragma once

#include "engine/op.h"
#include "io/tensors/onnx_file.h"

namespace ingot::exporting {

using Name = OnnxFile::Name;

// A 0 in `shape` keeps the input's length along that axis, as for the batch.
inline Name reshape(OnnxFile& file, const Name& x, const Shape& shape) {
  return file.node("Reshape", {x, file.integers(shape)});
}

inline Name transpose(OnnxFile& file, const Name& x, const Shape& order) {
  return file.node("Transpose", {x}, {{"perm", order}});
}

inline Name slice_channels(OnnxFile& file, const Name& x, int64_t first, int64_t end) {
  return file.node("Slice", {x, file.integers({first}), file.integers({end}), file.integers({1})});
}

class Translator {
 public:
  struct Weights {
    const NamedTensors& parameters;  // in a model file's axis order, which is also ONNX's
    std::string prefix;              // of their names in ONNX
    Device& device;                  // for reading the graph's constants
  };

  // A `planar` network's tensors have no depth.
  Translator(OnnxFile& file, Weights weights, Value image, const Name& image_name, bool planar);

  // Returns the value's name in the file, after adding any nodes that it still needs.
  Name operator()(Value value);
  // Adds a per-channel bias to x. If x is a convolution with no other reader, the bias is folded
  // into it.
  Name biased(Value x, Value bias);
  // Adds a parameter, or a constant that is computed from parameters, as an initializer.
  Name weight(Value value) { return constant_of(value, 0); }
  Name per_channel(Value value) { return constant_of(value, rank_ - 1); }
  Name sigmoid(const Name& x);
  // Maps a value to an additional input of the file, instead of translating it.
  void bind(Value value, const Name& name) { names_[value.id] = name; }

  OnnxFile& file() { return file_; }

 private:
  Name translate(Value y);
  Name convolution(Value y, Value bias = {});
  Name instance_norm(Value y);  // without its activation
  Name batch_norm(Value y);
  Name layer_norm(Value y);
  Name upsample_nearest(const Name& x);
  Name gelu(const Name& x);
  Name leaky_relu(const Name& x, float slope);

  HostTensor evaluate(Value value) const;
  // Adds a constant, with trailing axes of length 1 appended up to `rank`.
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

// The remaining functions are defined in attention.cpp, landmarks.cpp, detection.cpp and
// denoiser.cpp.
Name window_attention(Translator& translator, Value y);
Name coordinate_channels(Translator& translator, Value y);
// The first adds the outputs `points` and `covariances`. The second computes the same from the
// engine's moments of one sample.
void add_landmark_outputs(Translator& translator, Value moments);
NamedTensors landmark_outputs(const HostTensor& moments);
// Translates an op on detection slots, and returns nothing for any other op.
std::optional<Name> detection_op(Translator& translator, Value y);
// Adds the input `camera`, and the outputs `objects` and `heatmap`.
void add_object_outputs(Translator& translator, Value objects);
// Returns the value of the input `camera` for the first of the engine's views.
HostTensor camera_input(const HostTensor& views);
// Translates an op of the diffusion U-Net, and returns nothing for any other op. A timestep
// embedding adds the input `timestep`.
std::optional<Name> denoiser_op(Translator& translator, Value y);

}  // namespace ingot::exporting
