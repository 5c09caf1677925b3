#include "models/monouni/family.h"

namespace ingot::monouni {
namespace {

// The camera of `ingot export --samples`. In ONNX it is an input.
constexpr kernels::View kSampleView{
    {2760, 2940, 970, 550, {0.06F, 0.01F}, {0, -0.96F, -0.28F}}, 1920, 1080, {0, 0, 1920, 1080}};

std::vector<ExportedNetwork> export_networks(const ModelFile& model, const Config& config) {
  const auto description = Description::for_use(model, config.slots);
  const Architecture& architecture = description.architecture;
  const Json before{
      {"size", {architecture.width, architecture.height}},
      {"mean", {0.485, 0.456, 0.406}},
      {"deviation", {0.229, 0.224, 0.225}},
      {"camera", {"fx", "fy", "cx", "cy", "tx", "ty", "a", "b", "c", "width", "height"}},
      {"steps",
       {"Resize the whole frame to `size`, a width and a height: bilinear, with half-pixel "
        "centres, without smoothing, and rounded to a byte.",
        "Order the channels as blue, green, red, and map each byte v to (v / 255 - `mean`) / "
        "`deviation`, with those in their written order.",
        "Fill the input `camera` from the frame as it was. With P its 3x4 projection, tx is "
        "P[0][3] / fx and ty is P[1][3] / fy. (a, b, c) is the ground's upward unit normal, which "
        "is (0, -1, 0) for a level camera."}}};
  const Json after{
      {"classes", description.classes.to_json()},
      {"threshold", config.schema["prediction.threshold"].value},
      {"objects",
       {"class", "alpha", "left", "top", "right", "bottom", "height", "width", "length", "x", "y",
        "z", "yaw", "score"}},
      {"steps",
       {"Each row of `objects` is a KITTI label, in the frame's own pixels and in metres. Its "
        "class is an index into `classes`, each of which has its own name first.",
        "Keep the rows whose score is above 0 and at least `threshold`. They are sorted by it, and "
        "need no suppression. `heatmap` has the logits whose peaks they are. If all rows pass, the "
        "frame may have more objects: export again with a larger network.slots."}}};
  const auto build = [description](const Scope& scope, Value image) {
    const auto view = same_bits<std::array<float, sizeof kSampleView / sizeof(float)>>(kSampleView);
    const Value views = image.graph->constant(
        HostTensor::of(std::vector(view.begin(), view.end()), ops::views_type(1).shape));
    return detect(scope, trunk(scope, image, description), views, description);
  };
  return {{"",
           {{.weights = without_batch_counters(model.weights),
             .description = {},
             .source = model.source}},
           ExportedNetwork::Input::picture,
           3,
           {1, architecture.height, architecture.width},
           build,
           before,
           after}};
}

std::optional<Configuration> translate(const Json& tree, const std::string& source) {
  std::optional<Configuration> official = from_official(tree, source);
  return official ? official : from_mfast(tree, source);
}

FlagEffects translate_flags(const UpstreamCall& call, const std::string& /*family*/) {
  FlagEffects effects =
      call.flags.contains("--evaluate") ? testing_effects(call.translated) : FlagEffects{};
  if (call.flags.contains("--dataset_root")) effects.data = call.flags.at("--dataset_root").back();
  return effects;
}

}  // namespace

const Family& family() {
  static const Family spec{
      .predictor = predictor_spec(),
      .schema = schema_of<TrainingConfig>,
      .flags = {{"--calib", "PATH",
                 "A file with the camera's P2, or a folder with one for each frame"},
                {"--denorm", "PATH", "The same, for the ground plane"}},
      .plan_run = plan_run,
      .plan_benchmark = plan_benchmark,
      .predict = predict,
      .check_inputs = check_inputs,
      .companions = camera_folders,
      .evaluate = evaluate,

      .export_networks = export_networks,
      .upstream = {.translate = translate,
                   .flags = {{"--dataset_root", "As --data, or the folder above it"},
                             {"--evaluate",
                              "Scores the file's tester.resume_model, and trains nothing", "-e",
                              UpstreamFlag::Takes::nothing}},
                   .translate_flags = translate_flags},
      .selftest = {{"monouni",
                    "network: {channels: [16, 16, 32, 32, 32, 64], head_channels: 32, slots: "
                    "8}\nprediction.threshold: 0",
                    {{2, 3, 64, 128}, {}},
                    {1, 90, 160}}}};
  return spec;
}

}  // namespace ingot::monouni
