// The commands that use a trained model.
#include "io/console.h"
#include "launcher/cli/commands.h"
#include "launcher/cli/results.h"
#include "launcher/cli/settings.h"
#include "launcher/devices.h"
#include "launcher/prediction_jobs.h"
#include "launcher/run_folder.h"
#include "models/run_files.h"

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

PredictionRequest prediction_request(const Arguments& arguments) {
  return {{arguments.inputs, arguments.out, arguments.overwrite}, arguments.flags};
}

void predict(const Arguments& arguments) {
  const ModelFile model = open_model(arguments.model, arguments.folds);
  const Settings settings = settings_of(model, arguments);
  const PredictionRequest request = prediction_request(arguments);
  Runtime runtime = open_runtime(arguments.device, settings);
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
  if (arguments.scored_out.empty() || family_of(settings).evaluation_writes) return;
  refuse("--out: the evaluation of {} writes no files. Use `ingot predict` for its results",
         settings["family"].text());
}

void evaluate(const Arguments& arguments) {
  const ModelFile model = open_model(arguments.model, arguments.folds);
  const Settings settings = settings_of(model, arguments);
  const fs::path& out = arguments.scored_out;
  check_scored_out(arguments, settings);
  if (!out.empty() && !arguments.overwrite && fs::exists(out) && !visible_entries(out).empty())
    refuse("{}: is not empty. Choose another --out", out.string());
  Runtime runtime = open_runtime(arguments.device, settings);
  Json metrics = family_of(settings)
                     .evaluate(model, settings, evaluation_request(arguments), &runtime)
                     .metrics;
  metrics["split"] = arguments.split;
  if (arguments.json) return print_result(to_json_text(metrics) + '\n');
  metrics["cases"] = metrics["cases"].size();
  print_result(to_yaml_text(rounded(metrics)));
}

}  // namespace ingot
