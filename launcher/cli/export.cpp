// The command that writes a model as ONNX.
#include "io/console.h"
#include "io/text.h"
#include "launcher/cli/commands.h"
#include "launcher/cli/settings.h"
#include "models/run_files.h"

namespace ingot {

fs::path exported_file(const fs::path& out) {
  return lowercase(out.extension()) == ".onnx" ? out : out / "model.onnx";
}

void export_model(const Arguments& arguments) {
  const ModelFile model = open_model(arguments.model, arguments.folds);
  const Settings settings = settings_of(model, arguments);
  const std::vector<ExportedNetwork> networks =
      family_of(settings).export_networks(model, settings);

  const fs::path own = exported_file(arguments.out);
  std::vector<std::array<fs::path, 2>> paths;
  for (const ExportedNetwork& network : networks) {
    const fs::path path =
        network.part.empty() ? own : fs::path(own).replace_extension(network.part + ".onnx");
    const fs::path sample = fs::path(path).replace_extension("sample.safetensors");
    for (const fs::path& written :
         paths.emplace_back(std::array{path, arguments.samples ? sample : ""})) {
      if (fs::is_directory(written))
        refuse("{}: is a folder. Choose another --out", written.string());
      if (fs::exists(written) && !arguments.overwrite)
        refuse("{}: exists already. Choose another --out, or pass --overwrite", written.string());
    }
  }
  if (own.has_parent_path()) make_folder(own.parent_path());
  for (size_t i = 0; i < networks.size(); ++i) {
    write_onnx(networks[i], settings["family"].text(), paths[i][0], paths[i][1]);
    note("wrote {}", paths[i][0].string());
  }
}

}  // namespace ingot
