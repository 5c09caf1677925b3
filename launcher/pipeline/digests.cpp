#include "launcher/pipeline/digests.h"

#include "io/tensors/safetensors.h"
#include "models/run_files.h"

namespace ingot {

fs::path resolved(const fs::path& path) {
  return (fs::weakly_canonical(fs::absolute(path)) / "").parent_path();
}

std::vector<fs::path> files_of(const fs::path& path, const std::set<fs::path>& logs) {
  if (!fs::exists(path)) return {};
  if (!fs::is_directory(path)) return {path};
  const fs::path root = resolved(path);
  std::vector<fs::path> files = files_under(root);
  std::map<fs::path, bool> is_output{{root, false}};
  const std::function<bool(const fs::path&)> in_output = [&](const fs::path& folder) {
    if (!is_output.contains(folder))
      is_output.emplace(folder,
                        fs::exists(folder / kTaskRecord) || in_output(folder.parent_path()));
    return is_output.at(folder);
  };
  std::erase_if(files,
                [&](const fs::path& f) { return logs.contains(f) || in_output(f.parent_path()); });
  return files;
}

std::vector<fs::path> models_at(const fs::path& path) {
  if (path.empty()) return {};
  const fs::path ours = in_place_of_pytorch(path);
  std::vector<fs::path> models = holds_model(ours) ? std::vector{ours} : fold_folders(path);
  std::erase_if(models, std::not_fn(holds_model));
  return models;
}

void add_input(Digest& digest, const fs::path& path, const std::set<fs::path>& logs) {
  const std::vector<fs::path> models = models_at(path);
  for (const fs::path& model : models) {
    for (const auto& [name, tensor] : read_safetensors(model_file(model)).tensors)
      digest.add(tensor.bytes());
  }
  if (!models.empty()) return;
  std::error_code absent;
  for (const fs::path& file : files_of(path, logs)) {
    digest.add(fmt::format("{} {} {}", file.filename().string(), fs::file_size(file, absent),
                           fs::last_write_time(file, absent).time_since_epoch().count()));
  }
}

std::string input_digest(const fs::path& path) {
  Digest digest;
  add_input(digest, path);
  return digest.hex();
}

}  // namespace ingot
