#include "models/deepigeos/family.h"

#include "models/deepigeos/cascade.h"
#include "models/deepigeos/predictor.h"
#include "models/segmentation/mask_jobs.h"

namespace ingot::deepigeos {
namespace {

constexpr Index3 kSampleSize{40, 36, 34};  // past the reach of the widest dilation

ExportedNetwork exported_stage(const std::string& part, const ModelFile& model,
                               NamedTensors weights, const Description& description, bool refines) {
  Json before{{"channel_name", description.channel_name()}, {"spacing", description.spacing}};
  Json steps{
      "Take the channel `channel_name`, with its axes exchanged and reversed to the nearest of "
      "right, anterior, superior. Those are the network's depth, height and width.",
      "Resample it trilinearly to cubic voxels of `spacing` millimetres, from the same corner, "
      "with enough voxels to cover it and 0 past its edge.",
      "Crop it to the box around its voxels above 0.",
      "Standardise it by the mean and the deviation (over n - 1) of its voxels above 0."};
  if (refines) {
    before["geodesic"] = {{"axes", kUpstreamScan.axes},
                          {"spacing", kUpstreamScan.spacing},
                          {"lambda", kUpstreamScan.lambda},
                          {"iterations", kUpstreamScan.iterations}};
    steps.push_back("That is channel 0. Channel 1 is the arg-max of P-Net's logits for it.");
    steps.push_back(
        "Channels 2 and 3 are the distances from the foreground's and the background's clicks, by "
        "GeodisTK's raster scan with the `geodesic` figures, over the image before it was "
        "standardised and with its axes in the order `axes`. With no click, it is that image "
        "itself. Standardise each in the same way.");
  }
  before["steps"] = steps;
  const Json after{
      {"values", {0, 1}},
      {"steps",
       {"Give each voxel the entry in `values` of its larger logit.",
        "Undo the crop, with 0 outside, and return to the scan's grid by nearest neighbour."}}};
  const Architecture architecture{refines ? description.width
                                          : description.pnet_width.value_or(description.width)};
  return {part,
          {{.weights = std::move(weights), .description = {}, .source = model.source}},
          ExportedNetwork::Input::volume_of_any_size,
          refines ? kRefinementInputs : kProposalInputs,
          kSampleSize,
          [architecture](const Scope& scope, Value x) { return network(scope, x, architecture); },
          before,
          after};
}

std::vector<ExportedNetwork> export_networks(const ModelFile& model, const Config& /*config*/) {
  const auto description = read_description<Description>(model);
  if (!description.pnet_width)
    return {exported_stage("", model, model.weights, description, false)};
  NamedTensors own = model.weights;
  std::erase_if(own, [](const auto& entry) { return entry.first.starts_with(kPnetPrefix); });
  return {
      exported_stage("", model, std::move(own), description, true),
      exported_stage("pnet", model, under_prefix(model.weights, kPnetPrefix), description, false)};
}

}  // namespace

const Family& family() {
  static const Family spec{
      .predictor = predictor_spec(),
      .schema = schema_of<TrainingConfig>,
      .flags = {{.name = "--pnet",
                 .value_name = "MODEL",
                 .help = "The P-Net's run folder, or its model file",
                 .setting = "pnet.model",
                 .only_for = "rnet"},
                {.name = "--clicks",
                 .value_name = "PATH",
                 .help = "A JSON or CSV file, or a folder with one named after each scan",
                 .only_for = "rnet"},
                {.name = "--foreground-clicks",
                 .value_name = "FILE",
                 .help = "A .npy volume of foreground clicks, as upstream saves it",
                 .excludes = "--clicks",
                 .only_for = "rnet"},
                {.name = "--background-clicks",
                 .value_name = "FILE",
                 .help = "A .npy volume of background clicks",
                 .excludes = "--clicks",
                 .only_for = "rnet"},
                segmentation::format_flag()},
      .plan_run = plan_run,
      .plan_benchmark = plan_benchmark,
      .predict = predict,
      .check_inputs = check_inputs,
      .evaluate = evaluate,
      .export_networks = export_networks,
      .upstream = {.translate = from_upstream},
      .selftest = {{"pnet", "", {{1, 1, 9, 10, 18}, {}}, {7, 12, 17}},
                   {"rnet", "clicks.smallest_error: 1", {{1, 4, 6, 8, 16}, {}}, {6, 9, 14}}}};
  return spec;
}

}  // namespace ingot::deepigeos
