// A family's networks as ONNX files. They are translated from the graphs that the engine runs, so
// no network is written twice.
#pragma once

#include "layers/scope.h"
#include "models/model_file.h"

namespace ingot {

struct ExportedNetwork {
  enum class Input : uint8_t { volume_of_any_size, volume, picture };

  std::string part;              // such as "coarse"; empty for the model's own network
  std::vector<ModelFile> folds;  // with just its parameters; their results are averaged
  Input input;
  int channels;
  Index3 size;  // that it takes, or else one of those
  // Gives an activation, the moments of heat maps, or decoded objects.
  std::function<Value(const Scope&, Value image)> build;
  // All that another program must do before and after it.
  Json preprocessing, postprocessing;
  std::string output = "logits";     // the name of a result that is an activation
  NamedTensors further_inputs = {};  // as `build` fixes them in the engine
};

// A sample is a random input with the engine's float32 outputs, for checking another runtime.
void write_onnx(const ExportedNetwork& network, const std::string& family, const fs::path& path,
                const fs::path& sample_path = {});

}  // namespace ingot
