#include "io/console.h"
#include "models/phtrans/dataset.h"
#include "models/phtrans/family.h"
#include "models/phtrans/predictor.h"
#include "models/segmentation/mask_jobs.h"
#include "models/segmentation/scoring.h"

namespace ingot::phtrans {
namespace {

using segmentation::Case;

segmentation::Dataset scored_cases(const fs::path& data, const ModelFile& model,
                                   const Config& config, const Description& description) {
  segmentation::Dataset dataset =
      labelled_cases(data, config, description.labels, is_inherited(config.labels, model));
  check_same_meaning(dataset, dataset.channel_names, description.labels);
  return dataset;
}

auto case_reader(const Config& config, const Description& description) {
  return [rules = description.read_options(config),
          &description](const segmentation::CaseFiles& files) {
    Case scan = read_case(files, rules, description.labels);
    std::ranges::for_each(scan.warnings, warn);
    if (!description.fine) std::ranges::replace_if(scan.labels, std::identity(), int16_t{1});
    return scan;
  };
}

}  // namespace

std::vector<std::string> check_inputs(const ModelFile* /*model*/, const Config& config,
                                      const PredictionRequest& request) {
  return header_problems(request.inputs, config.read_options(1));
}

std::vector<PredictionJob> predict(const ModelFile& model, const Config& config,
                                   const PredictionRequest& request, Runtime& runtime) {
  const auto predictor = std::make_shared<const Predictor>(model, config, runtime);
  warn_if_uncropped(*predictor, model);
  return mask_jobs(request, predictor->rules(),
                   [predictor](const std::string& name, const Case& scan) {
                     return predictor->segment(scan.image, predictor->region_of(name, scan.image));
                   },
                   {.training_labels = config.labels.text()});
}

// A fine model with no coarse one is given the box around each case's labels, as in training.
Evaluation evaluate(const ModelFile& model, const Config& config, const EvaluationRequest& request,
                    Runtime* runtime) {
  const auto description = read_description<Description>(model);
  const segmentation::Dataset dataset = scored_cases(request.data, model, config, description);
  if (!runtime) {
    score_cases(dataset, request.split, description.validation, case_reader(config, description));
    return {};
  }
  const Predictor predictor(model, config, *runtime);
  const bool peeks = description.fine && !predictor.locates();
  if (peeks)
    warn(
        "the model carries no coarse one, so each case is cropped around its labels, which "
        "flatters the score");

  segmentation::Evaluator scores(description.outputs(), config.tolerance_mm);
  score_cases(dataset, request.split, description.validation, case_reader(config, description),
              [&](const std::string& name, const Case& scan) {
                const Box box =
                    peeks ? box_around_labels(scan.labels, scan.image.geometry(), config.margin_mm)
                          : predictor.region_of(name, scan.image);
                scores.add(name, scan, predictor.segment(scan.image, box));
              });
  Evaluation result = scores.evaluation();
  if (description.fine) {
    const char* locator = peeks ? "the labels" : "the coarse model";
    result.metrics["cropped_by"] = locator;
    result.report.facts({{"Each case is cropped by", locator}});
  }
  return result;
}

}  // namespace ingot::phtrans
