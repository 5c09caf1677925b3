// The files of a run folder that other runs and commands read.
#pragma once

#include "io/files.h"
#include "models/model_file.h"

namespace ingot {

constexpr const char* kConfigFile = "config.yaml";
constexpr const char* kModelFile = "model.safetensors";
constexpr const char* kCheckpointFile = "last.safetensors";
constexpr const char* kSplitFile = "split.json";
constexpr const char* kEnsembleFile = "ensemble.json";
constexpr const char* kValidationFolder = "validation";
// The first line of a config.yaml that Ingot wrote, and so may replace.
constexpr std::string_view kConfigHeading = "# The settings of this run, as Ingot resolved them.\n";

bool is_run_config(const fs::path& file);
// Reads a model or a checkpoint, with the local paths that the config.yaml beside it has for it.
ModelFile read_model_in_run(const fs::path& file);

// Returns `path` if it is not a folder, and otherwise the model file of that run.
fs::path model_file(const fs::path& path);
// Whether the path is a finished run's folder or an existing .safetensors file.
bool holds_model(const fs::path& path);
// Upstream configurations name .pth or .pkl files where Ingot writes .safetensors. Returns the
// absolute path of that counterpart if it exists, and otherwise of `path`.
fs::path in_place_of_pytorch(const fs::path& path);

// Judges by the extension alone.
bool is_pytorch_file(const fs::path& path);
// Refuses a PyTorch file or an nnU-Net results folder, with the command that converts it.
[[noreturn]] void refuse_unconverted(const fs::path& path);
// Quotes the text if a shell would otherwise interpret it.
std::string shell_quoted(const std::string& text);
// Quotes a path for a shell, and puts "./" before one that would look like a flag.
std::string shell_word(const fs::path& path);

// Returns the fold_NAME runs in a folder that is not itself a run. With no names, it returns all
// numbered folds, or else fold_all, or else nothing.
std::vector<fs::path> fold_folders(const fs::path& folder,
                                   const std::vector<std::string>& names = {});

// Opens a model file, a run folder, a folder of folds as fold_folders selects them, or an ensemble:
// a JSON or YAML file that lists such models, or a folder with one named kEnsembleFile.
ModelFile open_model(const fs::path& path, const std::vector<std::string>& chosen_folds = {});

// Writes an ensemble's file, which names the members by their paths from there. `prediction` holds
// settings of that section, for all of them.
void write_ensemble(const fs::path& file, std::span<const ModelFile* const> members,
                    const Json& prediction);

// An earlier stage of a cascade, which a setting names.
struct StageSpec {
  const char* setting;
  const char* family;
  const char* title;  // names the stage in messages
  const char* cure;   // the advice if the model is missing or of another family
};

ModelFile read_stage(const StageSpec& stage, const fs::path& path,
                     const PendingModels& pending_models);

}  // namespace ingot
