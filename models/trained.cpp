#include "models/trained.h"

#include "io/console.h"
#include "models/builtin_settings.h"
#include "models/run_files.h"

namespace ingot {
namespace {

ModelFile open_run(const fs::path& path) {
  ModelFile model = read_model(model_file(path));
  const fs::path config = path / kConfigFile;
  const Json settings = fs::exists(config) ? read_document(config) : Json();
  for (const std::string unit : {"step", "epoch"}) {
    const Json* now = find_member(settings, unit + "s");
    const Json* then = find_member(model.settings, unit + "s");
    if (now && then && *now != *then) {
      warn(fmt::format("{0}: is being extended to {2} {1}s, and its model is still that of {1} {3}",
                       path.string(), unit, now->dump(), then->dump()));
    }
  }
  return model;
}

}  // namespace

ModelFile open_model(const fs::path& path, const std::vector<std::string>& chosen_folds) {
  const std::vector<fs::path> folds = fold_folders(path, chosen_folds);
  if (folds.empty()) return open_run(path);
  ModelFile model = open_run(folds[0]);
  for (const fs::path& fold : std::span(folds).subspan(1))
    model.other_folds.push_back(open_run(fold));
  std::vector<std::string> names;
  std::ranges::transform(folds, std::back_inserter(names), &fs::path::filename);
  note("folds: {}", fmt::join(names, ", "));
  return model;
}

void refuse_ensemble(const ModelFile& model) {
  if (model.other_folds.empty()) return;
  refuse(InputError::Cause::model, "{}: only U-Nets make an ensemble. Give one of its folds",
         model.source.parent_path().parent_path().string());
}

// How the model was run in training, and what was allowed for its data, bind no later use.
Settings settings_for_use(const ModelFile& model,
                          const std::function<Settings(const Settings&)>& change) {
  Json tree = model.settings;
  if (tree.is_object()) tree.erase("run");
  for (const auto& [section, key] :
       {std::pair{"prediction", "save_probabilities"}, {"data", "ignore_channel_mismatch"}}) {
    if (tree.contains(section) && tree[section].is_object()) tree[section].erase(key);
  }
  const Settings trained =
      caused_by(InputError::Cause::model, [&] { return stored_settings(tree, model.source); });
  Settings settings = change(trained);
  refuse_changes(trained, settings,
                 {"clicks.", "coarse.", "data.", "metric.", "network.slots", "prediction.", "run."},
                 "only the clicks, coarse, data, metric, prediction and run settings apply to a "
                 "trained model");
  return settings;
}

}  // namespace ingot
