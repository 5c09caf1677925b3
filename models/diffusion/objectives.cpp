#include "models/diffusion/objectives.h"

#include "engine/ops/diffusion/sampler.h"
#include "engine/ops/loss/squared_error.h"

namespace ingot::diffusion {
namespace {

Value for_every_sample(const Lesson& lesson, const SamplerCoefficients& move) {
  const int samples = lesson.clean.type().samples();
  return lesson.clean.graph->constant(
      HostTensor::of(SamplerSteps(samples, move), ops::moves_type(samples).shape));
}

Value noise_for(const Lesson& lesson, Value moves) {
  return emit(ops::SampleNoise{lesson.clean.type()}, lesson.keys, moves);
}

Value moved(Denoiser& network, const Lesson& lesson, Value x, const SamplerCoefficients& move) {
  const Value moves = for_every_sample(lesson, move);
  const Value predicted =
      network(emit(ops::DenoiserInput{lesson.dtype}, x, lesson.hints), moves).noise;
  return emit(ops::SamplerStep{}, x, noise_for(lesson, moves), moves, predicted);
}

}  // namespace

DenoisingLoss denoising_loss(Denoiser& network, const Lesson& lesson, Value noising, Value noise) {
  const Value input = emit(ops::DenoiserInput{lesson.dtype},
                           emit(ops::SamplerStep{}, lesson.clean, noise, noising), lesson.hints);
  const Denoiser::Outputs outputs = network(input, noising);
  return {input, outputs, emit(ops::SquaredError{1}, outputs.noise, noise)};
}

Value inverted(Denoiser& network, const Lesson& lesson, const RoundTrip& trip) {
  if (trip.inversion.empty()) return noise_for(lesson, for_every_sample(lesson, {}));
  const Value noising = for_every_sample(lesson, trip.inversion[0]);
  Value x = emit(ops::SamplerStep{}, lesson.clean, noise_for(lesson, noising), noising);
  for (const SamplerCoefficients& move : std::span(trip.inversion).subspan(1))
    x = moved(network, lesson, x, move);
  return emit(ops::Detach{}, x);
}

Value sampling_loss(Denoiser& network, const Lesson& lesson, const RoundTrip& trip, Value start,
                    float scale) {
  Graph& graph = *start.graph;
  Value x = start;
  for (const SamplerCoefficients& move : trip.sampling) {
    const int first = graph.size();
    x = moved(network, lesson, x, move);
    // The last step's gradient comes at once.
    if (trip.recomputes && &move != &trip.sampling.back()) graph.recompute_in_backward(first);
  }
  return emit(ops::SquaredError{scale}, x, lesson.clean);
}

}  // namespace ingot::diffusion
