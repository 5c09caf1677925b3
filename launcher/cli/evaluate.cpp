// `ingot evaluate`, of a model or of a folder of masks.
#include "io/console.h"
#include "io/report/rows.h"
#include "launcher/cli/commands.h"
#include "launcher/cli/settings.h"
#include "launcher/ranks.h"
#include "launcher/results.h"
#include "models/run_files.h"
#include "models/segmentation/scoring.h"

namespace ingot {
namespace {

// Rounds every number to six decimals, which is more than any score's precision.
Json rounded(Json tree) {
  if (tree.is_number_float()) return std::round(tree.get<double>() * 1e6) / 1e6;
  if (tree.is_structured()) {
    for (Json& part : tree) part = rounded(std::move(part));
  }
  return tree;
}

void check_out(const Arguments& arguments) {
  const fs::path& out = arguments.scored_out;
  if (!out.empty() && !arguments.overwrite && fs::exists(out) && !visible_entries(out).empty())
    refuse("{}: is not empty. Choose another --out", out.string());
}

std::string as_text(const Evaluation& evaluation) {
  Json summary = evaluation.metrics;
  summary["cases"] = summary["cases"].size();
  for (const char* tabulated : {"classes", "subsets"}) summary.erase(tabulated);
  std::string text = to_yaml_text(rounded(summary));
  for (const Json& rows : {evaluation.class_rows, evaluation.case_rows()})
    text += rows.empty() ? "" : '\n' + to_aligned_text(rows);
  return text;
}

void present(const Evaluation& evaluation, const ReportContents& contents,
             const Arguments& arguments) {
  if (!arguments.scored_out.empty()) write_results(arguments.scored_out, evaluation, contents);
  if (arguments.json) return print_result(to_json_text(evaluation.metrics) + '\n');
  print_result(arguments.csv ? to_csv_text(evaluation.score_rows()) : as_text(evaluation));
  note("{} ({})", contents.result, evaluation.precision());
}

}  // namespace

EvaluationRequest evaluation_request(const Arguments& arguments) {
  const auto split = std::ranges::find(kSubsetNames, arguments.split) - kSubsetNames.begin();
  return {arguments.data, Subset(split), arguments.scored_out};
}

void evaluate(const Arguments& arguments) {
  constexpr std::array kCases{"the cases that the model did not train on", "the held-out cases",
                              "the test cases", "all cases, with any that the model trained on"};
  WarningLog warnings;
  const ModelFile model = model_of(arguments);
  const Settings settings = settings_of(model, arguments);
  check_out(arguments);
  const EvaluationRequest request = evaluation_request(arguments);
  std::optional<Evaluation> evaluation;
  on_separate_devices(arguments.device, settings, [&](Runtime& runtime) {
    if (runtime.group.size() > 1 && !family_of(settings).shares_evaluation) {
      note("this family is scored on the first device alone");
      if (!std::exchange(runtime.group, {}).is_first()) return;
    }
    Evaluation own = evaluate_model(model, settings, request, runtime);
    for (const Json& of_rank : all_gather_json(runtime.group, warnings.messages())) {
      for (const Json& message : of_rank) warnings.add(message);
    }
    if (runtime.group.is_first()) evaluation = std::move(own);
  });
  if (!evaluation) return;

  const bool is_unsure = request.split == Subset::unseen && !evaluation->selection.training_cases;
  ReportContents contents{
      fmt::format("{} on {}", evaluation->headline(),
                  is_unsure ? "the cases that the model is not known to have trained on"
                            : kCases.at(size_t(request.split))),
      warnings.messages(),
      {{"Model", arguments.model.string()}}};
  for (const fs::path& other : arguments.other_models)
    contents.facts.emplace_back("With", other.string());
  contents.facts.emplace_back("Data", arguments.data.string());
  present(*evaluation, contents, arguments);
}

void evaluate_masks(const Arguments& arguments) {
  const WarningLog warnings;
  if (!arguments.flags.paths.empty())
    refuse("{}: is for a model, and --masks has none. Leave it out",
           arguments.flags.paths.begin()->first);
  Settings settings = segmentation::mask_settings();
  settings.override_with(arguments.configured, arguments.config);
  apply_assignments(settings, arguments.assignments);
  check_out(arguments);
  const Evaluation evaluation =
      segmentation::evaluate_masks(arguments.masks, arguments.labels, settings);
  present(evaluation,
          {evaluation.headline(),
           warnings.messages(),
           {{"Masks", arguments.masks.string()}, {"Labels", arguments.labels.string()}}},
          arguments);
}

}  // namespace ingot
