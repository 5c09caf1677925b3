// The U-Net's networks for ONNX, with the steps that must go before and after them.
#include "models/unet/cascade.h"
#include "models/unet/family.h"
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
  const Preprocessing& plan = description.plan.preprocessing;
  Json& steps = tree["steps"];
  if (plan.in_pixels) steps.insert(steps.begin(), "Take the spacing of the scan to be 1.");
  if (plan.planar)
    steps.push_back(
        "The network is 2D: leave the spacing of axis 0 as it is, and give it the slices across "
        "that axis.");
  if (description.plan.cascade) {
    tree["previous_stage_values"] = segmentation::foreground_values(description.scheme);
    steps.insert(steps.end() - 1,
                 "Segment the scan with the lowres network. Crop and reorder its mask likewise, "
                 "and resample each value's share linearly. Add a channel for each of "
                 "`previous_stage_values`, which is 1 where its share is the largest.");
  }
  return tree;
}

Json steps_after(const Description& description, const Config& config) {
  const segmentation::LabelScheme& scheme = description.scheme;
  const Mirroring mirroring = mirroring_at_inference(config, description);
  std::vector<int> axes;
  for (int a = 0; a < 3; ++a) {
    if ((mirroring.axes >> a & 1U) != 0) axes.push_back(a);
  }

  return {{"output_names", scheme.output_names},
          {"values", scheme.mask_values()},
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

ExportedNetwork exported(const std::string& part, const Folds& folds, const Config& config) {
  using Input = ExportedNetwork::Input;
  const Description description = common_description(folds);
  std::vector<ModelFile> weights;
  for (const ModelFile* fold : folds)
    weights.push_back({.weights = own_weights(*fold), .description = {}, .source = fold->source});
  const auto build = [description](const Scope& scope, Value image) {
    return network(scope, image, description.plan, description.scheme.targets.outputs()).front();
  };
  return {part,
          std::move(weights),
          description.plan.preprocessing.planar ? Input::picture_of_any_size
                                                : Input::volume_of_any_size,
          description.input_channels(),
          description.plan.patch,
          build,
          steps_before(description, config, read_options(config, description).orientation),
          steps_after(description, config)};
}

}  // namespace

std::vector<ExportedNetwork> export_networks(const ModelFile& model, const Config& config) {
  const std::vector<Member> members = members_of(model, config);
  std::vector<ExportedNetwork> networks;
  for (size_t i = 0; i < members.size(); ++i) {
    const auto& [folds, own] = members[i];
    const std::string part = i == 0 ? "" : fmt::format("member{}", i + 1);
    Json& steps = networks.emplace_back(exported(part, folds, own)).postprocessing["steps"];
    if (members.size() > 1) {
      steps.insert(
          steps.begin() + 3,
          fmt::format(
              "This is one of {} members of an ensemble. Average their softmaxes or, with "
              "`regions`, their sigmoids, on the scan's grid, and take 0.5 for the threshold.",
              members.size()));
    }
    if (!common_description(folds).plan.cascade) continue;
    const std::vector<ModelFile> carried = carried_lowres(folds);
    networks.push_back(exported(i == 0 ? "lowres" : part + ".lowres", addresses_of(carried),
                                config_of_carried(carried[0], own)));
    networks.back().postprocessing["keep_largest"] = Json::array();
  }
  return networks;
}

}  // namespace ingot::unet
