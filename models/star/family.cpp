#include "models/star/family.h"

namespace ingot::star {
namespace {

std::vector<ExportedNetwork> export_networks(const ModelFile& model, const Config& config) {
  const auto description = read_description<Description>(model);
  const int size = description.architecture.size;
  const Json before{
      {"size", size},
      {"framing", description.to_json().at("framing")},
      {"steps",
       {"Take a square of the upright photograph. In training its side was `framing`.side times "
        "that of the square around the landmarks, and its centre lay `framing`.offset such sides "
        "from theirs.",
        "Pixel (u, v) of the crop is the photograph at centre + ((u, v) - (`size` - 1) / 2) * side "
        "/ `size`: bilinear, without smoothing, 0 outside, and rounded to a byte.",
        "Order the channels as blue, green, red, and map each byte b to b / 127.5 - 1."}}};
  const Json after{
      {"landmarks", description.scheme.to_json()},
      {"refinements", config.refinements.value_or(kUsualRefinements)},
      {"regrowth", kRegrowth},
      {"scales_of_box", kScalesOfBox},
      {"scales_of_photograph", kScalesOfPhotograph},
      {"steps",
       {"The points are (x, y), from -1 to 1 between the crop's edges, and the covariances are "
        "those of their heat maps. In the photograph a point is at centre + (x, y) * side / 2.",
        "If the square was only a guess, frame those points as in training, multiply the side by "
        "`regrowth`, and run again, `refinements` times. Stop early if the new side is not over a "
        "third of the last.",
        "Make three such guesses: the square around a detector's box at each of `scales_of_box`, "
        "or that around the whole photograph at each of `scales_of_photograph`. Without "
        "refinements, make only the first.",
        "Keep the guess with the least doubt: the sum over its landmarks of both deviations of "
        "each covariance, over the square's side. A heat map that is all 0 adds 1."}}};
  const auto build = [description](const Scope& scope, Value image) {
    Value last;
    network(scope, image, description.architecture, description.scheme, nullptr,
            [&](int /*stack*/, const StackOutputs& outputs) { last = outputs.moments; });
    return last;
  };
  return {{"",
           {{.weights = without_buffers(model.weights), .description = {}, .source = model.source}},
           ExportedNetwork::Input::picture,
           3,
           {1, size, size},
           build,
           before,
           after}};
}

}  // namespace

const Family& family() {
  static const Family spec{
      .predictor = predictor_spec(),
      .schema = schema_of<TrainingConfig>,
      .flags = {{.name = "--box",
                 .value_name = "LEFT,TOP,RIGHT,BOTTOM",
                 .help = "A face's box in pixels; may be repeated",
                 .is_path = false},
                {.name = "--faces",
                 .value_name = "PATH",
                 .help = "Boxes or rough points, in an annotation file or a folder of them",
                 .excludes = "--box"}},
      .plan_run = plan_run,
      .plan_benchmark = plan_benchmark,
      .predict = predict,
      .check_inputs = check_inputs,
      .evaluate = evaluate,
      .export_networks = export_networks,
      .upstream = upstream_spec(),
      .selftest = {{"star",
                    "network: {stacks: 2, levels: 1, channels: 32}\nprediction.refinements: 0",
                    {{4, 3, 32, 32}, 68},
                    {1, 48, 40}}}};
  return spec;
}

}  // namespace ingot::star
