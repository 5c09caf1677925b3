#include "models/phtrans/family.h"

#include "models/phtrans/predictor.h"
#include "models/segmentation/mask_jobs.h"

namespace ingot::phtrans {
namespace {

ExportedNetwork exported_stage(const std::string& part, const ModelFile& model,
                               const Config& config) {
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
              {"orientation", description.read_options(config).orientation},
              {"size", description.architecture.size()}};
  if (description.fine) before["margin_mm"] = config.margin_mm;
  before["steps"] = steps;

  const bool locates = !part.empty();
  std::vector<double> shares =
      locates ? locating_shares(description, config) : component_shares(description, config);
  if (!locates && !config.largest_components) std::ranges::fill(shares, 0);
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

std::vector<ExportedNetwork> export_networks(const ModelFile& model, const Config& config) {
  std::vector<ExportedNetwork> stages{exported_stage("", model, config)};
  if (const std::optional<ModelFile> coarse = find_coarse(config, &model))
    stages.push_back(exported_stage("coarse", *coarse, config));
  return stages;
}

constexpr const char* kSelfTestSettings = R"(
network:
  window: [2, 2, 4]
  strides: [[2, 2, 2], [1, 2, 2]]
  kernels: [[3, 3, 3], [3, 3, 3], [3, 3, 3]]
  convolution_only_stages: 1
  depths: [2, 2]
  heads: [4, 4]
prediction.largest_components: false
)";

}  // namespace

const Family& family() {
  static const Family spec{
      .predictor = predictor_spec(),
      .schema = schema_of<TrainingConfig>,
      .flags = {{.name = "--coarse",
                 .value_name = "MODEL",
                 .help = "The coarse run's folder, or its model file",
                 .setting = "coarse.model",
                 .at_inference = true,
                 .only_for = "phtrans-fine"},
                segmentation::format_flag()},
      .plan_run = plan_run,
      .plan_benchmark = plan_benchmark,
      .predict = predict,
      .check_inputs = check_inputs,
      .evaluate = evaluate,
      .shares_evaluation = true,
      .export_networks = export_networks,
      .upstream = {.reads_with_flags = is_upstream_tree,
                   .flags = phtrans_flags(),
                   .translate_flags =
                       [](const UpstreamCall& call, const std::string& name) {
                         return effects_of(call, name == "phtrans-fine");
                       }},
      .selftest = {{"phtrans-coarse", kSelfTestSettings, {{1, 1, 4, 8, 16}, {}}, {9, 12, 20}},
                   {"phtrans-fine", kSelfTestSettings, {{1, 1, 8, 16, 16}, {}}, {9, 20, 20}}}};
  return spec;
}

}  // namespace ingot::phtrans
