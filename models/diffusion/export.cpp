#include "models/diffusion/export.h"

#include "engine/ops/diffusion/sampler.h"
#include "models/diffusion/network.h"
#include "models/diffusion/painter.h"

namespace ingot::diffusion {

std::vector<ExportedNetwork> exported_networks(const ModelFile& model, const Settings& settings) {
  Description description = Description::of(model);
  description.resize(settings, "prediction.size");
  const int size = description.architecture.size;
  const SamplerSteps moves = SamplingOptions(settings, description.schedule).moves;
  const Json before{
      {"size", size},
      {"steps",
       {"Resize the line drawing, as grey, and the reference, as red, green and blue, so that the "
        "shorter side is `size`: bilinear, with smoothing. Crop the square at the centre.",
        "Map each byte v to v / 127.5 - 1.",
        "The channels of `image` are the picture x so far, the line drawing and the reference. x "
        "starts as standard normal noise."}}};
  Json after{
      {"moves", Json::array()},
      {"steps",
       {"For each of `moves`, run the network with its `timestep`, and call the output e.",
        "With guess = clamp(`guess_x` x - `guess_e` e, -1, 1) and n fresh standard normal noise, x "
        "becomes `of_guess` guess + `of_e` e + `of_x` x + `of_noise` n.",
        "After the last, each byte is 127.5 (clamp(x, -1, 1) + 1), rounded down."}}};
  for (const SamplerCoefficients& move : moves) {
    after["moves"].push_back({{"timestep", move.timestep},
                              {"guess_x", move.guess_x},
                              {"guess_e", move.guess_e},
                              {"of_guess", move.of_guess},
                              {"of_e", move.of_e},
                              {"of_x", move.of_x},
                              {"of_noise", move.of_noise}});
  }
  // In ONNX the timestep is an input.
  const SamplerCoefficients sampled = moves[moves.size() / 2];
  const auto build = [architecture = description.architecture, sampled](const Scope& scope,
                                                                        Value image) {
    const Value move =
        image.graph->constant(HostTensor::of(SamplerSteps{sampled}, ops::moves_type(1).shape));
    return Denoiser{scope, architecture}(image, move).noise;
  };
  return {{"",
           {{.weights = parameters_of(model), .description = {}, .source = model.source}},
           ExportedNetwork::Input::picture,
           ops::DenoiserInput::kChannels,
           {1, size, size},
           build,
           before,
           after,
           "noise",
           {{"timestep", HostTensor::of<float>({sampled.timestep})}}}};
}

}  // namespace ingot::diffusion
