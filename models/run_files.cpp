#include "models/run_files.h"

#include "models/model.h"

namespace ingot {

fs::path model_file(const fs::path& path) {
  if (!fs::is_directory(path)) return path;
  if (fs::exists(path / kModelFile)) return path / kModelFile;
  if (fs::exists(path / kCheckpointFile)) {
    refuse("{}: its training has not finished. Finish it with --resume, or name {} as the model",
           path.string(), (path / kCheckpointFile).string());
  }
  refuse("{}: holds no {}. Give a folder that `ingot train` wrote", path.string(), kModelFile);
}

bool holds_model(const fs::path& path) {
  return fs::is_directory(path) ? fs::exists(path / kModelFile)
                                : path.extension() == ".safetensors" && fs::exists(path);
}

fs::path in_place_of_pytorch(const fs::path& path) {
  const fs::path ours = fs::path(path).replace_extension(".safetensors");
  return fs::absolute(is_pytorch_file(path) && fs::exists(ours) ? ours : path);
}

}  // namespace ingot
