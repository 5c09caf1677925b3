#include "models/diffusion/family.h"

#include "engine/ops/diffusion/sampler.h"

namespace ingot::diffusion {
namespace {

std::vector<ExportedNetwork> export_networks(const ModelFile& model, const Config& config) {
  Description description = Description::of(model);
  description.resize(config.size);
  const int size = description.architecture.size;
  const SamplerSteps steps = SamplingOptions(config, description.schedule).steps;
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
  for (const SamplerCoefficients& step : steps) {
    after["moves"].push_back({{"timestep", step.timestep},
                              {"guess_x", step.guess_x},
                              {"guess_e", step.guess_e},
                              {"of_guess", step.of_guess},
                              {"of_e", step.of_e},
                              {"of_x", step.of_x},
                              {"of_noise", step.of_noise}});
  }
  // In ONNX the timestep is an input.
  const SamplerCoefficients sampled = steps[steps.size() / 2];
  const auto build = [architecture = description.architecture, sampled](const Scope& scope,
                                                                        Value image) {
    const Value coefficients = image.graph->constant(
        HostTensor::of(SamplerSteps{sampled}, ops::coefficients_type(1).shape));
    return Denoiser{scope, architecture}(image, coefficients).noise;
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

}  // namespace

const Family& family() {
  static const Family spec{
      .predictor = predictor_spec(),
      .schema = schema_of<TrainingConfig>,
      .flags = {{"--reference", "PATH", "A colour picture, or a folder with one for each drawing"}},
      .plan_run = plan_run,
      .plan_benchmark = plan_benchmark,
      .predict = predict,
      .check_inputs = check_inputs,
      .companions = reference_folders,
      .evaluate = evaluate,
      .export_networks = export_networks,
      .upstream = upstream_spec(),
      .selftest = {
          {kRecipe,
           "network: {width: 32, multipliers: [1, 2], blocks: 1, groups: 8}\nprediction.steps: 2",
           {{2, 7, 16, 16}, {}},
           {1, 24, 24}}}};
  return spec;
}

}  // namespace ingot::diffusion
