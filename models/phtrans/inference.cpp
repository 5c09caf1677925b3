// PHTrans's `predict` and `evaluate` commands.
#include "models/phtrans/dataset.h"
#include "models/phtrans/family.h"
#include "models/phtrans/predictor.h"
#include "models/segmentation/mask_jobs.h"
#include "models/segmentation/prediction_inputs.h"
#include "models/segmentation/scoring.h"

namespace ingot::phtrans {

std::vector<std::string> check_inputs(const ModelFile* /*model*/, const Config& config,
                                      const PredictionRequest& request) {
  return header_problems(request.inputs, config.read_options(1));
}

Prediction predict(const ModelFile& model, const Config& config, const PredictionRequest& request,
                   Runtime& runtime) {
  const auto predictor = std::make_shared<const Predictor>(model, config, runtime);
  warn_if_uncropped(*predictor, model);
  return mask_jobs(
      request, predictor->options(),
      [predictor](const std::string& name, const segmentation::Case& scan,
                  const fs::path& /*mask*/) {
        return predictor->segment(scan.image, predictor->region_of(name, scan.image));
      },
      {.scheme = predictor->description().outputs(), .training_labels = config.labels.text()});
}

Evaluation evaluate(const ModelFile& model, const Config& config, const EvaluationRequest& request,
                    Runtime* runtime) {
  const auto description = read_description<Description>(model);
  const segmentation::Dataset dataset =
      labelled_cases(request.data, config, description.labels, is_inherited(config.labels, model));
  check_same_meaning(dataset, dataset.channel_names, description.labels);
  const segmentation::ReadOptions options = description.read_options(config);
  segmentation::ScoredData data(
      dataset, config,
      [&](const segmentation::CaseFiles& files) {
        segmentation::Case scan = read_case(files, options, description.labels);
        if (!description.fine) binarise_labels(scan);
        return scan;
      },
      runtime ? runtime->group : ProcessGroup());
  std::vector stages{Provenance::of(model)};
  // A pipeline's check may name a coarse model that is yet to be trained.
  if (runtime && description.fine && !is_inherited(config.coarse_model, model) &&
      !config.coarse_model.text().empty())
    stages.push_back(Provenance::of(read_coarse(config)));
  const Selection selection = data.select(stages, request.split);
  if (!runtime) return {};

  const Predictor predictor(model, config, *runtime);
  warn_if_uncropped(predictor, model);
  segmentation::Evaluator scores(description.outputs(), config.metric);
  data.for_each(
      selection, [&](const segmentation::CaseFiles& files, const segmentation::Case& scan) {
        scores.add(files.name, scan,
                   predictor.segment(scan.image, predictor.region_of(files.name, scan.image)));
      });
  scores.gather(data.group(), selection);
  Evaluation result = scores.evaluation(selection);
  if (description.fine)
    result.metrics["cropped_by"] = predictor.locates() ? "the coarse model" : "nothing";
  return result;
}

}  // namespace ingot::phtrans
