#include "models/phtrans/inference.h"

#include "io/console.h"
#include "models/phtrans/dataset.h"
#include "models/phtrans/predictor.h"
#include "models/segmentation/mask_jobs.h"
#include "models/segmentation/scoring.h"

namespace ingot::phtrans {

using segmentation::Case;

std::vector<PredictionJob> prediction_jobs(const Model& model, const Settings& settings,
                                           const PredictionRequest& request, Runtime& runtime) {
  const auto predictor = std::make_shared<const Predictor>(model, settings, runtime);
  warn_if_uncropped(*predictor, model);
  return mask_jobs(request, segmentation::ReadingRules::from(settings, 1),
                   [predictor](const std::string& name, const Case& scan) {
                     return predictor->segment(scan.image, predictor->region_of(name, scan.image));
                   });
}

Evaluation evaluate_model(const Model& model, const Settings& settings, const fs::path& data,
                          Split split, Runtime& runtime) {
  const Predictor predictor(model, settings, runtime);
  const Description& description = predictor.description();
  const segmentation::Dataset dataset = labelled_cases(
      data, settings, description.labels, is_inherited(settings, "data.labels", model));
  check_same_meaning(dataset, dataset.channel_names, description.labels);
  const bool peeks = description.fine && !predictor.locates();
  if (peeks)
    warn(
        "the model carries no coarse one, so each case is cropped around its labels, which "
        "flatters the score");

  const auto read = [&](const segmentation::CaseFiles& files) {
    Case scan = read_case(files, segmentation::ReadingRules::from(settings, 1), description.labels);
    std::ranges::for_each(scan.warnings, warn);
    if (!description.fine) std::ranges::replace_if(scan.labels, std::identity(), int16_t{1});
    return scan;
  };
  segmentation::Scoreboard scores(description.outputs(), segmentation::surface_tolerance(settings));
  score_cases(
      dataset, split, description.held_out, read, [&](const std::string& name, const Case& scan) {
        const Box box = peeks ? predictor.grid_of(scan.image)
                                    .around_labels(scan.labels, predictor.options().margin_mm)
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
