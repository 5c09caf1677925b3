#include "models/phtrans/export.h"

#include "models/phtrans/coarse_source.h"
#include "models/phtrans/network.h"
#include "models/phtrans/predictor.h"

namespace ingot::phtrans {
namespace {

ExportedNetwork exported_stage(const std::string& part, const Model& model,
                               const PredictionOptions& options) {
  const auto description = read_description<Description>(model);
  const segmentation::LabelScheme outputs = description.outputs();
  Json steps{
      "Take the voxels as (z, y, x) in their stored order. If `orient`, reverse each axis whose "
      "diagonal entry in the RAS affine is negative."};
  if (description.fine) {
    steps.push_back(
        "Crop to the box around the coarse network's mask, widened by `margin_mm`. If that is "
        "empty, take the whole scan.");
  }
  steps.push_back("Resize trilinearly to `size`, without aligning the corners.");
  steps.push_back("Subtract the mean, and divide by the deviation (over n - 1) plus 1e-5.");
  Json before{{"orient", description.oriented}, {"size", description.architecture.size()}};
  if (description.fine) before["margin_mm"] = options.margin_mm;
  before["steps"] = steps;

  const bool locates = !part.empty();
  const double share = description.fine ? 1 : options.coarse_share;
  const Json after{{"output_names", outputs.output_names},
                   {"values", outputs.values},
                   {"component_share", locates || options.largest_components ? share : 0},
                   {"steps",
                    {locates ? "Keep the logits at their own size."
                             : "Resize the logits trilinearly to the size that the input had.",
                     "Give each voxel the entry in `values` of its largest logit.",
                     "Of each class, keep its largest connected component, and any that is over "
                     "`component_share` of that.",
                     locates ? "Scale the box around the result to the scan's size, rounding down."
                             : "Undo any crop, with 0 outside, and the reversals."}}};
  const auto build = [architecture = description.architecture, classes = outputs.targets.outputs()](
                         const Scope& scope, Value image) {
    return network(scope, image, architecture, classes).front();
  };
  return {part,
          {{.weights = own_parameters(model), .description = {}, .source = model.source}},
          ExportedNetwork::Input::volume,
          1,
          description.architecture.size(),
          build,
          before,
          after};
}

}  // namespace

std::vector<ExportedNetwork> exported_networks(const Model& model, const Settings& settings) {
  const PredictionOptions options(settings);
  std::vector<ExportedNetwork> stages{exported_stage("", model, options)};
  if (const std::optional<Model> coarse = find_coarse(settings, &model))
    stages.push_back(exported_stage("coarse", *coarse, options));
  return stages;
}

}  // namespace ingot::phtrans
