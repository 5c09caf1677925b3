// The commands that use a trained model.
#include "io/console.h"
#include "launcher/commands.h"
#include "launcher/devices.h"
#include "launcher/prediction_jobs.h"
#include "launcher/recipes.h"
#include "launcher/results.h"
#include "launcher/run_folder.h"
#include "models/trained.h"

namespace ingot {
namespace {

// Six digits are more than any score is good to.
Json rounded(Json tree) {
  if (tree.is_number_float()) return std::round(tree.get<double>() * 1e6) / 1e6;
  if (tree.is_structured()) {
    for (Json& part : tree) part = rounded(std::move(part));
  }
  return tree;
}

}  // namespace

PredictionRequest prediction_request(const Arguments& arguments, const Settings& settings) {
  const ClickFiles& clicks = arguments.clicks;
  const FaceHints& faces = arguments.faces;
  const CameraFiles& cameras = arguments.cameras;
  const auto only_for = [&](Aid aid, bool absent, const char* params) {
    if (!absent && family_of(settings).aid(settings) != aid)
      refuse("{}, and this model is not one. Leave that out", params);
  };
  only_for(Aid::clicks,
           clicks.list.empty() && clicks.foreground.empty() && clicks.background.empty(),
           "only an R-Net takes clicks");
  only_for(Aid::faces, faces.boxes.empty() && faces.file.empty(),
           "only a STAR model takes --box or --faces");
  only_for(Aid::cameras, cameras.calibration.empty() && cameras.ground.empty(),
           "only a MonoUNI model takes --calib or --denorm");
  only_for(Aid::reference, arguments.reference.empty(),
           "only an AnimeDiffusion model takes --reference");
  return {arguments.inputs, arguments.out,      arguments.overwrite, clicks, faces,
          cameras,          arguments.reference};
}

void predict(const Arguments& arguments) {
  const ModelFile model = open_model(arguments.model, arguments.folds);
  const Settings settings = inference_settings(model, arguments);
  const PredictionRequest request = prediction_request(arguments, settings);
  Runtime runtime = open_runtime(arguments, settings);
  const std::vector<PredictionJob> jobs =
      family_of(settings).predict(model, settings, request, runtime);
  make_folder(arguments.out);
  remove_partial_files(arguments.out, kAbandonedAfter);

  run_jobs(jobs);
}

EvaluationRequest evaluation_request(const Arguments& arguments) {
  return {arguments.data, arguments.split == "val" ? Subset::validation : Subset::all,
          arguments.scored_out};
}

void check_scored_out(const Arguments& arguments, const Settings& settings) {
  if (arguments.scored_out.empty() || family_of(settings).writes_what_it_scores()) return;
  refuse(
      "--out: only a U-Net's or MonoUNI's evaluation writes files. Use `ingot predict` for its "
      "results");
}

void evaluate(const Arguments& arguments) {
  const ModelFile model = open_model(arguments.model, arguments.folds);
  const Settings settings = inference_settings(model, arguments);
  const fs::path& out = arguments.scored_out;
  check_scored_out(arguments, settings);
  if (!out.empty() && !arguments.overwrite && fs::exists(out) && !visible_entries(out).empty())
    refuse("{}: is not empty. Choose another --out", out.string());
  Runtime runtime = open_runtime(arguments, settings);
  Json figures =
      family_of(settings).evaluate(model, settings, evaluation_request(arguments), runtime).figures;
  figures["split"] = arguments.split;
  if (arguments.json) return print_result(to_json_text(figures) + '\n');
  figures["cases"] = figures["cases"].size();
  print_result(to_yaml_text(rounded(figures)));
}

}  // namespace ingot
