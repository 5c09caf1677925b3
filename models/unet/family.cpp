#include "models/unet/family.h"

#include "models/segmentation/mask_jobs.h"
#include "models/segmentation/scoring.h"
#include "models/unet/network.h"
#include "models/unet/predictor.h"

namespace ingot::unet {
namespace {

using Steps = std::vector<const char*>;

Json steps_before(const Description& description, const Config& config,
                  const std::string& orientation) {
  Json tree{{"channel_names", description.channel_names},
            {"orientation", orientation.empty() ? description.orientation : orientation},
            {"reorient", !orientation.empty()}};
  tree.update(to_json(description.plan.preprocessing));
  tree.update({{"patch", description.plan.patch},
               {"size_multiple", description.plan.size_multiple()},
               {"window_step", config.window_step}});
  tree["steps"] = Steps{
      "With `reorient`, exchange and reverse the scan's axes until x, y and z point most nearly "
      "as `orientation` says. Take its voxels as (z, y, x).",
      "Crop to the box where any channel is not 0.",
      "Reorder the axes: axis i is the earlier axis `transpose`[i]. All figures here are in this "
      "order.",
      "Normalise each channel by its `normalisation`. zscore takes its own mean and deviation, and "
      "if `masked` it leaves out, and keeps, the zeros that reach the border. ct clips to `lowest` "
      "and `highest`, and then takes `mean` and `deviation`. rescale_to_0_1 takes its own range, "
      "and rgb_to_0_1 divides by 255.",
      "Resample to `spacing` as nnU-Net does: by cubic splines, and by nearest neighbour along an "
      "axis that is over three times as coarse as the finest.",
      "Pad evenly with zeros to at least `patch`, and cut windows of that size, evenly spread and "
      "at most `window_step` patches apart. The network takes any `size_multiple`."};
  return tree;
}

Json steps_after(const Description& description, const Config& config) {
  const segmentation::LabelScheme& scheme = description.scheme;
  const Mirroring mirroring(config, description);
  std::vector<int> axes;
  for (int a = 0; a < 3; ++a) {
    if (config.mirror && (mirroring.axes >> a & 1U) != 0) axes.push_back(a);
  }
  std::vector<int> values = scheme.targets.regions ? scheme.painted_values : scheme.values;
  values.resize(scheme.targets.outputs());
  return {{"output_names", scheme.output_names},
          {"values", values},
          {"regions", scheme.targets.regions},
          {"mirror_axes", axes},
          {"opposite_outputs", mirroring.pairs.outputs},
          {"keep_largest", segmentation::largest_component_steps(config.keep_largest, scheme)},
          {"steps", Steps{"Average each window's logits over every combination of `mirror_axes`. A "
                          "mirror from left to right trades output i for `opposite_outputs`[i].",
                          "Blend the windows by a Gaussian about each one's centre, with a "
                          "deviation of an eighth of the patch.",
                          "Resample the logits linearly to the cropped size, by nearest neighbour "
                          "along that coarse axis.",
                          "Give each voxel the entry in `values` of its largest output or, with "
                          "`regions`, of the last one above 0.",
                          "Undo the reordering and the crop, with 0 outside, and any reorienting.",
                          "For each list of values in `keep_largest`, keep only its largest "
                          "connected component."}}};
}

std::vector<ExportedNetwork> export_networks(const ModelFile& model, const Config& config) {
  const Description description = common_description(model.folds());

  std::vector<ModelFile> folds;
  for (const ModelFile* fold : model.folds())
    folds.push_back({.weights = fold->weights, .description = {}, .source = fold->source});
  const auto build = [description](const Scope& scope, Value image) {
    return network(scope, image, description.plan.stages, description.scheme.targets.outputs())
        .front();
  };
  return {{"", std::move(folds), ExportedNetwork::Input::volume_of_any_size,
           int(description.channel_names.size()), description.plan.patch, build,
           steps_before(description, config, read_options(config, description).orientation),
           steps_after(description, config)}};
}

}  // namespace

const Family& family() {
  static const Family spec{
      .predictor = predictor_spec(),
      .schema = schema_of<TrainingConfig>,
      .flags = {segmentation::format_flag()},
      .plan_run = plan_run,
      .plan_benchmark = plan_benchmark,
      .predict = predict,
      .check_inputs = check_inputs,
      .evaluate = evaluate,

      .discard_evaluation = segmentation::discard_summaries,
      .export_networks = export_networks,
      .upstream = {.translate = from_nnunet,
                   .flags = nnunet_flags(),
                   .translate_flags = effects_of},
      .selftest = {{"unet", "plan.features: [32, 64]", {{2, 1, 8, 8, 8}, 11}, {8, 8, 11}}}};
  return spec;
}

}  // namespace ingot::unet
