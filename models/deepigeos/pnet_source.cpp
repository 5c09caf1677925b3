#include "models/deepigeos/pnet_source.h"

#include "io/console.h"
#include "io/text.h"
#include "models/run_files.h"

namespace ingot::deepigeos {
namespace {

constexpr const char* kCure =
    "Train one with `ingot train pnet`, and give its run folder with --pnet";

bool has_name(const fs::path& run, const std::string& name) {
  try {
    const Json tree = read_document(run / kConfigFile);
    return tree.contains("name") && Settings(tree).text("name") == name;
  } catch (const InputError&) {
    return false;  // it is not a run
  }
}

fs::path run_named(const std::string& name, const fs::path& beside) {
  const fs::path folder = fs::canonical(beside).parent_path();
  if (fs::exists(folder / name)) return folder / name;
  std::vector<std::string> found;
  for (const fs::path& entry : visible_entries(folder)) {
    if (has_name(entry, name)) found.push_back(entry);
  }
  if (found.empty())
    refuse("R-Net's P-Net is missing: {} holds no run named \"{}\". {}", folder.string(), name,
           kCure);
  if (found.size() > 1)
    refuse("several P-Net runs are named \"{}\": {}. Choose one with --pnet", name,
           short_list(found));
  return found[0];
}

ModelFile read_pnet(const fs::path& path) {
  if (!fs::exists(path))
    refuse("R-Net's P-Net is missing: {} does not exist. {}", path.string(), kCure);
  return with_context("R-Net's P-Net", [&] { return read_model(model_file(path)); });
}

}  // namespace

TrainedPnet find_pnet(const Settings& settings, const fs::path& run,
                      const PendingModels& pending_models) {
  fs::path path = settings.text("pnet.model");
  if (path.empty()) {
    const std::string name = settings.text("pnet.name");
    if (name.empty()) refuse("R-Net refines a P-Net's masks, and no P-Net is given. {}", kCure);
    path = run_named(name, run);
  }
  ModelFile model =
      pending_models.contains("pnet.model") ? pending_models.at("pnet.model") : read_pnet(path);
  if (const Json* family = find_member(model.settings, "family"); !family || *family != "pnet")
    refuse("{}: is not a P-Net. {}", path.string(), kCure);
  note("P-Net: {}", model.source.string());
  Description description = read_description<Description>(model);
  return {std::move(model), std::move(description)};
}

}  // namespace ingot::deepigeos
