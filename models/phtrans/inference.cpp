#include "models/phtrans/inference.h"

#include "io/console.h"
#include "models/phtrans/dataset.h"
#include "models/phtrans/predictor.h"
#include "models/segmentation/mask_jobs.h"
#include "models/segmentation/scoring.h"

namespace ingot::phtrans {
namespace {

using segmentation::Case;

segmentation::Dataset scored_cases(const fs::path& data, const ModelFile& model,
                                   const Settings& settings, const Description& description) {
  segmentation::Dataset dataset = labelled_cases(data, settings, description.labels,
                                                 is_inherited(settings, "data.labels", model));
  check_same_meaning(dataset, dataset.channel_names, description.labels);
  return dataset;
}

auto case_reader(const Settings& settings, const Description& description) {
  return [rules = description.read_options(settings),
          &description](const segmentation::CaseFiles& files) {
    Case scan = read_case(files, rules, description.labels);
    std::ranges::for_each(scan.warnings, warn);
    if (!description.fine) std::ranges::replace_if(scan.labels, std::identity(), int16_t{1});
    return scan;
  };
}

}  // namespace

std::vector<std::string> input_problems(const Settings& settings,
                                        const PredictionRequest& request) {
  return header_problems(request.inputs, segmentation::ReadOptions::from(settings, 1));
}

std::vector<PredictionJob> prediction_jobs(const ModelFile& model, const Settings& settings,
                                           const PredictionRequest& request, Runtime& runtime) {
  const auto predictor = std::make_shared<const Predictor>(model, settings, runtime);
  warn_if_uncropped(*predictor, model);
  return mask_jobs(request, predictor->rules(),
                   [predictor](const std::string& name, const Case& scan) {
                     return predictor->segment(scan.image, predictor->region_of(name, scan.image));
                   },
                   {.training_labels = settings.text("data.labels")});
}

void check_scored_cases(const ModelFile& model, const Settings& settings,
                        const EvaluationRequest& request) {
  const Description description = read_description<Description>(model);
  score_cases(scored_cases(request.data, model, settings, description), request.split,
              description.held_out, case_reader(settings, description));
}

Evaluation evaluate_model(const ModelFile& model, const Settings& settings, const fs::path& data,
                          Subset split, Runtime& runtime) {
  const Predictor predictor(model, settings, runtime);
  const Description& description = predictor.description();
  const segmentation::Dataset dataset = scored_cases(data, model, settings, description);
  const bool peeks = description.fine && !predictor.locates();
  if (peeks)
    warn(
        "the model carries no coarse one, so each case is cropped around its labels, which "
        "flatters the score");

  segmentation::Scoreboard scores(description.outputs(), segmentation::surface_tolerance(settings));
  score_cases(dataset, split, description.held_out, case_reader(settings, description),
              [&](const std::string& name, const Case& scan) {
                const Box box = peeks ? box_around_labels(scan.labels, scan.image.geometry(),
                                                          predictor.options().margin_mm)
                                      : predictor.region_of(name, scan.image);
                scores.add(name, scan, predictor.segment(scan.image, box));
              });
  Evaluation result = scores.evaluation();
  if (description.fine) {
    const char* locator = peeks ? "the labels" : "the coarse model";
    result.figures["cropped_by"] = locator;
    result.report.facts({{"Each case is cropped by", locator}});
  }
  return result;
}

}  // namespace ingot::phtrans
