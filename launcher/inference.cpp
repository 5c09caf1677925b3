// The commands that use a trained model.
#include "io/console.h"
#include "launcher/commands.h"
#include "launcher/devices.h"
#include "launcher/prediction_jobs.h"
#include "launcher/recipes.h"
#include "launcher/results.h"
#include "launcher/run_folder.h"

namespace ingot {
namespace {

Model open_run(const fs::path& path) {
  Model model = read_model(model_file(path));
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

Model open_model(const Arguments& arguments) {
  const std::vector<fs::path> folds = fold_folders(arguments.model, arguments.folds);
  if (folds.empty()) return open_run(arguments.model);
  Model model = open_run(folds[0]);
  for (const fs::path& fold : std::span(folds).subspan(1))
    model.other_folds.push_back(open_run(fold));
  std::vector<std::string> names;
  std::ranges::transform(folds, std::back_inserter(names), &fs::path::filename);
  note("folds: {}", fmt::join(names, ", "));
  return model;
}

// How the model was run in training does not bind the machine that now uses it.
Settings inference_settings(const Model& model, const Arguments& arguments) {
  Json tree = model.settings;
  if (tree.is_object()) tree.erase("run");
  if (tree.contains("prediction") && tree["prediction"].is_object())
    tree["prediction"].erase("save_probabilities");  // it was for the run's validation
  const Settings trained = stored_settings(tree, model.source);
  if (!model.other_folds.empty() && !family_of(trained).cross_validates())
    refuse("{}: only U-Nets make an ensemble. Give one of its folds", arguments.model.string());
  Settings settings = with_changes(trained, arguments);
  refuse_changes(trained, settings,
                 {"clicks.", "coarse.", "data.", "metric.", "prediction.", "run."},
                 "only the clicks, coarse, data, metric, prediction and run settings apply to a "
                 "trained model");
  return settings;
}

// Six digits are more than any score is good to.
Json rounded(Json tree) {
  if (tree.is_number_float()) return std::round(tree.get<double>() * 1e6) / 1e6;
  if (tree.is_structured()) {
    for (Json& part : tree) part = rounded(std::move(part));
  }
  return tree;
}

}  // namespace

void predict(const Arguments& arguments) {
  const Model model = open_model(arguments);
  const Settings settings = inference_settings(model, arguments);
  Runtime runtime = open_runtime(arguments, settings);
  const std::vector<PredictionJob> jobs = family_of(settings).predict(
      model, settings,
      {arguments.inputs, arguments.out, arguments.overwrite, arguments.clicks, arguments.faces},
      runtime);
  make_folder(arguments.out);
  remove_partial_files(arguments.out, kAbandonedAfter);

  run_jobs(jobs);
}

void evaluate(const Arguments& arguments) {
  const Model model = open_model(arguments);
  const Settings settings = inference_settings(model, arguments);
  const fs::path& out = arguments.scored_out;
  if (!out.empty() && !family_of(settings).cross_validates())
    refuse("--out: only a U-Net's evaluation writes files. Use `ingot predict` for its results");
  if (!out.empty() && fs::exists(out) && !visible_entries(out).empty())
    refuse("{}: is not empty. Choose another --out", out.string());
  Runtime runtime = open_runtime(arguments, settings);
  const Split split = arguments.split == "val" ? Split::validation : Split::all;
  Json figures =
      family_of(settings).evaluate(model, settings, {arguments.data, split, out}, runtime).figures;
  figures["split"] = arguments.split;
  if (arguments.json) return print_result(to_json_text(figures) + '\n');
  figures["cases"] = figures["cases"].size();
  print_result(to_yaml_text(rounded(figures)));
}

}  // namespace ingot
