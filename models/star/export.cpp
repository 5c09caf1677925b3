#include "models/star/export.h"

#include "models/star/predictor.h"

namespace ingot::star {

std::vector<ExportedNetwork> exported_networks(const ModelFile& model, const Settings& settings) {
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
      {"refinements", refinements_of(settings).value_or(kUsualRefinements)},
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

}  // namespace ingot::star
