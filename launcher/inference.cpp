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

PredictionRequest prediction_request(const Arguments& arguments, const Family& family) {
  const CameraFiles& cameras = arguments.cameras;
  if (!(cameras.calibration.empty() && cameras.ground.empty()) && !family.takes_cameras())
    refuse("only a MonoUNI model takes --calib or --denorm, and this is not one. Leave them out");
  if (!arguments.reference.empty() && !family.takes_references())
    refuse("only an AnimeDiffusion model takes --reference, and this is not one. Leave it out");
  return {arguments.inputs, arguments.out, arguments.overwrite, arguments.clicks,
          arguments.faces,  cameras,       arguments.reference};
}

void predict(const Arguments& arguments) {
  const Model model = open_model(arguments.model, arguments.folds);
  const Settings settings = inference_settings(model, arguments);
  const Family& family = family_of(settings);
  const PredictionRequest request = prediction_request(arguments, family);
  Runtime runtime = open_runtime(arguments, settings);
  const std::vector<PredictionJob> jobs = family.predict(model, settings, request, runtime);
  make_folder(arguments.out);
  remove_partial_files(arguments.out, kAbandonedAfter);

  run_jobs(jobs);
}

void evaluate(const Arguments& arguments) {
  const Model model = open_model(arguments.model, arguments.folds);
  const Settings settings = inference_settings(model, arguments);
  const fs::path& out = arguments.scored_out;
  if (!out.empty() && !family_of(settings).writes_what_it_scores())
    refuse(
        "--out: only a U-Net's or MonoUNI's evaluation writes files. Use `ingot predict` for its "
        "results");
  if (!out.empty() && !arguments.overwrite && fs::exists(out) && !visible_entries(out).empty())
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
