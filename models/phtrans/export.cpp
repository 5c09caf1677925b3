#include "models/phtrans/export.h"

#include "models/phtrans/coarse_source.h"
#include "models/phtrans/network.h"
#include "models/phtrans/predictor.h"

namespace ingot::phtrans {
namespace {

ExportedNetwork exported_stage(const std::string& part, const ModelFile& model,
                               const Settings& settings) {
  const PredictionOptions options(settings);
  const auto description = read_description<Description>(model);
  const segmentation::LabelScheme outputs = description.outputs();
  Json steps{
      "Unless `orientation` is empty, exchange and reverse the scan's axes until x, y and z point "
      "most nearly as it says. Take its voxels as (z, y, x)."};
  if (description.fine) {
    steps.push_back(
        "Crop to the box around the coarse network's mask, widened by `margin_mm`. If that is "
        "empty, take the whole scan.");
  }
  steps.push_back("Resize trilinearly to `size`, without aligning the corners.");
  steps.push_back("Subtract the mean, and divide by the deviation (over n - 1) plus 1e-5.");
  Json before{{"orient", description.oriented},
              {"orientation", description.read_options(settings).orientation},
              {"size", description.architecture.size()}};
  if (description.fine) before["margin_mm"] = options.margin_mm;
  before["steps"] = steps;

  const bool locates = !part.empty();
  std::vector<double> shares =
      locates ? options.locating_shares(description) : options.component_shares(description);
  if (!locates && !options.largest_components) std::ranges::fill(shares, 0);
  const Json after{{"output_names", outputs.output_names},
                   {"values", outputs.values},
                   {"component_shares", shares},
                   {"steps",
                    {locates ? "Keep the logits at their own size."
                             : "Resize the logits trilinearly to the size that the input had.",
                     "Give each voxel the entry in `values` of its largest logit.",
                     "Of each class, keep its largest connected component, and any that is over "
                     "the class's entry in `component_shares` of that.",
                     locates ? "Scale the box around the result to the scan's size, rounding down."
                             : "Undo any crop, with 0 outside, and any reorienting."}}};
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

std::vector<ExportedNetwork> exported_networks(const ModelFile& model, const Settings& settings) {
  std::vector<ExportedNetwork> stages{exported_stage("", model, settings)};
  if (const std::optional<ModelFile> coarse = find_coarse(settings, &model))
    stages.push_back(exported_stage("coarse", *coarse, settings));
  return stages;
}

}  // namespace ingot::phtrans
