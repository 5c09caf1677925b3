#include "engine/ops/diffusion/sampler.h"
#include "engine/ops/loss/squared_error.h"
#include "io/console.h"
#include "models/diffusion/training.h"

namespace ingot::diffusion {
namespace {

Value for_every_sample(const DiffusionBatch& batch, const SamplerCoefficients& step) {
  const int samples = batch.clean.type().samples();
  return batch.clean.graph->constant(
      HostTensor::of(SamplerSteps(samples, step), ops::coefficients_type(samples).shape));
}

Value noise_for(const DiffusionBatch& batch, Value coefficients) {
  return emit(ops::SampleNoise{batch.clean.type()}, batch.keys, coefficients);
}

Value denoising_step(Denoiser& network, const DiffusionBatch& batch, Value x,
                     const SamplerCoefficients& step) {
  const Value coefficients = for_every_sample(batch, step);
  const Value predicted =
      network(emit(ops::DenoiserInput{batch.dtype}, x, batch.hints), coefficients).noise;
  return emit(ops::SamplerStep{}, x, noise_for(batch, coefficients), coefficients, predicted);
}

}  // namespace

DenoisingLoss denoising_loss(Denoiser& network, const DiffusionBatch& batch, Value noising,
                             Value noise) {
  const Value input = emit(ops::DenoiserInput{batch.dtype},
                           emit(ops::SamplerStep{}, batch.clean, noise, noising), batch.hints);
  const Denoiser::Outputs outputs = network(input, noising);
  return {input, outputs, emit(ops::SquaredError{1}, outputs.noise, noise)};
}

Value inverted(Denoiser& network, const DiffusionBatch& batch, const RoundTrip& trip) {
  if (trip.inversion.empty()) return noise_for(batch, for_every_sample(batch, {}));
  const Value noising = for_every_sample(batch, trip.inversion[0]);
  Value x = emit(ops::SamplerStep{}, batch.clean, noise_for(batch, noising), noising);
  for (const SamplerCoefficients& step : std::span(trip.inversion).subspan(1))
    x = denoising_step(network, batch, x, step);
  return emit(ops::Detach{}, x);
}

Value sampling_loss(Denoiser& network, const DiffusionBatch& batch, const RoundTrip& trip,
                    Value start, float scale) {
  Graph& graph = *start.graph;
  Value x = start;
  for (const SamplerCoefficients& step : trip.sampling) {
    const int first = graph.size();
    x = denoising_step(network, batch, x, step);
    // The last step's backward pass follows at once, so recomputing it would save no memory.
    if (trip.recomputes && &step != &trip.sampling.back()) graph.recompute_in_backward(first);
  }
  return emit(ops::SquaredError{scale}, x, batch.clean);
}

std::optional<RoundTrip> round_trip_of(const TrainingConfig& config,
                                       const NoiseSchedule& schedule) {
  constexpr int kMaxSteps = 50;  // the graph holds each step's network four times over
  if (!config.finetunes) return std::nullopt;
  const int count = config.finetuning_steps.integer(1, std::min(kMaxSteps, schedule.steps() - 1));
  if (config.finetuning_eta == 0)
    warn("finetuning.eta is 0, which can spoil the model. Upstream ignores its own 0, and uses 1");
  return RoundTrip{config.inverts ? schedule.inversion(count) : SamplerSteps(),
                   schedule.ddim(count, config.finetuning_eta), config.recomputes};
}

}  // namespace ingot::diffusion
