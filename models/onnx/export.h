// A family's networks as ONNX files. They are translated from the graphs that the engine runs, so
// no network is written twice.
#pragma once

#include "layers/scope.h"
#include "models/model_file.h"

namespace ingot {

struct ExportedNetwork {
  enum class Input : uint8_t { volume_of_any_size, volume, picture_of_any_size, picture };

  std::string part;              // such as "coarse"; empty for the model's own network
  std::vector<ModelFile> folds;  // each holds only this network's parameters; outputs are averaged
  Input input;
  int channels;
  Index3 size;  // the input's size, or an example if any size will do
  // Builds the network, whose result is an activation, the moments of heat maps, or decoded
  // objects.
  std::function<Value(const Scope&, Value image)> build;
  // Describe what another program must do before and after the network.
  Json preprocessing, postprocessing;
  std::string output = "logits";     // the name of a result that is an activation
  NamedTensors further_inputs = {};  // with the values that `build` gives them in the engine

  bool is_planar() const { return input == Input::picture || input == Input::picture_of_any_size; }
};

// If `sample_path` is given, also writes a random input and the engine's float32 outputs there, for
// checking another runtime.
void write_onnx(const ExportedNetwork& network, const std::string& family, const fs::path& path,
                const fs::path& sample_path = {});

}  // namespace ingot
