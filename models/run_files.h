// The files of a run folder that other runs and commands read.
#pragma once

#include "io/files.h"
#include "models/model_file.h"

namespace ingot {

constexpr const char* kConfigFile = "config.yaml";
constexpr const char* kModelFile = "model.safetensors";
constexpr const char* kCheckpointFile = "last.safetensors";
constexpr const char* kValidationFolder = "validation";

// A model file, or the one in a run folder.
fs::path model_file(const fs::path& path);
// Whether it is a finished run, or a file that is named as a model is.
bool holds_model(const fs::path& path);
// Ingot writes .safetensors where an upstream writes .pth or .pkl. The result is absolute.
fs::path in_place_of_pytorch(const fs::path& path);

// By its name alone.
bool is_pytorch_file(const fs::path& path);
// For such a file or an nnU-Net results folder: gives the command that converts it.
[[noreturn]] void refuse_unconverted(const fs::path& path);
// Quoted if a shell would read it as anything else.
std::string shell_quoted(const std::string& text);
// That, and never like a flag.
std::string shell_word(const fs::path& path);

// The runs fold_NAME in a folder that is not itself a run. With no names, all that have a number,
// or else fold_all. Empty if it has none.
std::vector<fs::path> fold_folders(const fs::path& folder,
                                   const std::vector<std::string>& names = {});

// A model file, a run folder, or a folder of folds: by default all of those that have a number.
ModelFile open_model(const fs::path& path, const std::vector<std::string>& chosen_folds = {});

// An earlier stage of a cascade, which a setting names.
struct StageSpec {
  const char* setting;
  const char* family;
  const char* title;  // for messages, as is the cure for one that is missing or of another family
  const char* cure;
};

ModelFile read_stage(const StageSpec& stage, const fs::path& path,
                     const PendingModels& pending_models);

}  // namespace ingot
