// The files of a run folder that other runs and commands read.
#pragma once

#include "io/files.h"

namespace ingot {

constexpr const char* kConfigFile = "config.yaml";
constexpr const char* kModelFile = "model.safetensors";
constexpr const char* kCheckpointFile = "last.safetensors";

// A model file, or the one in a run folder.
fs::path model_file(const fs::path& path);
// Whether it is a finished run, or a file that is named as a model is.
bool holds_model(const fs::path& path);
// Ingot writes .safetensors where an upstream writes .pth or .pkl. The result is absolute.
fs::path in_place_of_pytorch(const fs::path& path);

}  // namespace ingot
