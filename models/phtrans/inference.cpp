// PHTrans's `predict` and `evaluate` commands.
#include "io/console.h"
#include "models/phtrans/dataset.h"
#include "models/phtrans/family.h"
#include "models/phtrans/predictor.h"
#include "models/segmentation/mask_jobs.h"
#include "models/segmentation/scoring.h"

namespace ingot::phtrans {

std::vector<std::string> check_inputs(const ModelFile* /*model*/, const Config& config,
                                      const PredictionRequest& request) {
  return header_problems(request.inputs, config.read_options(1));
}

std::vector<PredictionJob> predict(const ModelFile& model, const Config& config,
                                   const PredictionRequest& request, Runtime& runtime) {
  const auto predictor = std::make_shared<const Predictor>(model, config, runtime);
  warn_if_uncropped(*predictor, model);
  return mask_jobs(request, predictor->options(),
                   [predictor](const std::string& name, const segmentation::Case& scan) {
                     return predictor->segment(scan.image, predictor->region_of(name, scan.image));
                   },
                   {.training_labels = config.labels.text()});
}

// A fine model with no coarse one is given the box around each case's labels, as in training.
Evaluation evaluate(const ModelFile& model, const Config& config, const EvaluationRequest& request,
                    Runtime* runtime) {
  const auto description = read_description<Description>(model);
  const segmentation::Dataset dataset =
      labelled_cases(request.data, config, description.labels, is_inherited(config.labels, model));
  check_same_meaning(dataset, dataset.channel_names, description.labels);
  const segmentation::ReadOptions options = description.read_options(config);
  const auto read = [&](const segmentation::CaseFiles& files) {
    segmentation::Case scan = read_and_warn(files, options, description.labels);
    if (!description.fine) std::ranges::replace_if(scan.labels, std::identity(), int16_t{1});
    return scan;
  };
  if (!runtime) {
    score_cases(dataset, request.split, description.validation, read);
    return {};
  }
  const Predictor predictor(model, config, *runtime);
  const bool crops_by_labels = description.fine && !predictor.locates();
  if (crops_by_labels)
    warn(
        "the model carries no coarse one, so each case is cropped around its labels, which "
        "flatters the score");

  segmentation::Evaluator scores(description.outputs(), config.tolerance_mm);
  score_cases(dataset, request.split, description.validation, read,
              [&](const std::string& name, const segmentation::Case& scan) {
                const Box box =
                    crops_by_labels
                        ? box_around_labels(scan.labels, scan.image.geometry(), config.margin_mm)
                        : predictor.region_of(name, scan.image);
                scores.add(name, scan, predictor.segment(scan.image, box));
              });
  Evaluation result = scores.evaluation();
  if (description.fine) {
    const char* locator = crops_by_labels ? "the labels" : "the coarse model";
    result.metrics["cropped_by"] = locator;
    result.report.facts({{"Each case is cropped by", locator}});
  }
  return result;
}

}  // namespace ingot::phtrans
