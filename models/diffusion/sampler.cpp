#include "models/diffusion/sampler.h"

#include "engine/ops/diffusion/hints.h"
#include "io/digest.h"

namespace ingot::diffusion {
namespace {

constexpr int kUsualDdimSteps = 10;

// Converts three channels from `first` on to a picture or, with a `stride` of 0, one channel to
// grey. `rounding` is 0 for results, which upstream rounds down, and 0.5 for values that were
// bytes.
Picture picture_in(const HostTensor& batch, int sample, int first, int stride, float rounding) {
  const Shape& shape = batch.shape();
  Picture picture{int(shape[3]), int(shape[2]), std::vector<Colour>(shape[2] * shape[3])};
  const float* values = &batch.values<float>()[sample * picture.pixels.size() * shape[4] + first];
  for (Colour& pixel : picture.pixels) {
    for (int64_t c = 0; c < 3; ++c)
      pixel[c] = uint8_t(127.5F * (std::clamp(values[c * stride], -1.F, 1.F) + 1) + rounding);
    values += shape[4];
  }
  return picture;
}

}  // namespace

SamplingOptions::SamplingOptions(const Config& config, const NoiseSchedule& schedule)
    : seed(config.sampling_seed), batch(config.sampling_batch) {
  const int max_steps = schedule.steps() - (config.ddim ? 1 : 0);
  const int count = config.sampling_steps.optional_integer(1, max_steps)
                        .value_or(config.ddim ? std::min(kUsualDdimSteps, max_steps) : max_steps);
  steps = config.ddim ? schedule.ddim(count, config.eta) : schedule.ddpm(count);
}

DiffusionSampler::DiffusionSampler(ParameterStore& store, const Architecture& architecture,
                                   const HintParams& params, SamplingOptions options,
                                   Runtime& runtime)
    : runtime_(runtime),
      params_(params),
      options_(std::move(options)),
      pictures_(ops::pictures_type(options_.batch, params.size, params.size)),
      hints_(ops::hints_for(pictures_.type())),
      originals_(pictures_.type()),
      samples_(ops::diffusion_samples_type(options_.batch)),
      keys_(ops::keys_type(options_.batch)),
      coefficients_(ops::coefficients_type(options_.batch)),
      step_(step_graph(store, architecture), runtime),
      step_params_(
          coefficients_,
          [this](int64_t step) {
            return HostTensor::of(SamplerSteps(options_.batch, options_.steps[step]));
          },
          runtime, int(options_.steps.size())) {}

Graph DiffusionSampler::step_graph(ParameterStore& store, const Architecture& architecture) const {
  Graph graph;
  const Value x = graph.read(pictures_);
  const Value coefficients = graph.read(coefficients_);
  const Value predicted =
      Denoiser{{graph, store}, architecture}(
          emit(ops::DenoiserInput{runtime_.dtype}, x, graph.read(hints_)), coefficients)
          .noise;
  const Value noise = emit(ops::SampleNoise{x.type()}, graph.read(keys_), coefficients);
  graph.write(emit(ops::SamplerStep{}, x, noise, coefficients, predicted), pictures_);
  if (!store.allocated()) store.allocate(*runtime_.device);
  return graph;
}

void DiffusionSampler::reserve(int64_t pixels) {
  if (pixels <= capacity_) return;
  capacity_ = 0;  // in case the allocation below throws
  start_.reset();
  bytes_ = Variable({DType::u8, {options_.batch, pixels, int64_t{2} * kernels::kColours}});
  Graph graph;
  const auto [hints, clean] = make_hints(graph.read(samples_), graph.read(bytes_), params_, pixels);
  graph.write(hints, hints_);
  graph.write(clean, originals_);
  const Value first_streams = graph.constant(HostTensor(DType::u8, coefficients_.type().shape));
  graph.write(emit(ops::SampleNoise{pictures_.type()}, graph.read(keys_), first_streams),
              pictures_);
  start_.emplace(graph, runtime_);
  capacity_ = pixels;
}

void DiffusionSampler::upload(std::span<const ColourInput> inputs) {
  size_t largest = 0;
  for (const auto& [line_source, reference] : inputs)
    largest = std::max({largest, line_source.pixels.size(), reference.pixels.size()});
  reserve(int64_t(largest));

  int64_t filled = 0;
  const auto stored = [&](const Picture& picture, std::span<const std::byte> bytes) {
    bytes_.upload_at(filled, bytes);
    return kernels::StoredPicture{std::exchange(filled, filled + std::ssize(bytes)), picture.width,
                                  picture.height};
  };
  std::vector<kernels::SampleKey> keys;
  std::vector<kernels::DiffusionSample> samples;
  for (const auto& [line_source, reference] : inputs) {
    const std::vector<std::byte> grey = grey_bytes(line_source);
    keys.push_back({options_.seed, 0, int64_t(Digest().add(grey).value() & INT32_MAX)});
    kernels::DiffusionSample& own = samples.emplace_back(draw_sample(keys.back()));
    own.colour = own.reference = stored(reference, std::as_bytes(std::span(reference.pixels)));
    if (params_.draws_lines) {
      const Picture source = shrunk_for_lines(line_source, params_.largest_side);
      own.line = stored(source, std::as_bytes(std::span(source.pixels)));
    } else {
      own.line = stored(line_source, grey);
    }
  }
  keys.resize(options_.batch, keys[0]);
  samples.resize(options_.batch, samples[0]);
  keys_.upload_at(0, std::as_bytes(std::span(keys)));
  samples_.upload_at(0, std::as_bytes(std::span(samples)));
}

std::vector<ColourResult> DiffusionSampler::sample(std::span<const ColourInput> inputs,
                                                   const ProgressCallback& on_progress) {
  upload(inputs);
  start_->run();
  const auto steps = std::ssize(options_.steps);
  for (int64_t step = 0; step < steps; ++step) {
    step_params_.take(step);
    step_.run();
    if (!on_progress) continue;
    runtime_.device->synchronize();
    on_progress(double(step + 1) / double(steps + 1));
  }
  const HostTensor pictures = pictures_.download();
  check_finite(pictures);
  const HostTensor hints = hints_.download();
  const HostTensor originals = originals_.download();
  std::vector<ColourResult> results(inputs.size());
  for (int i = 0; i < std::ssize(results); ++i) {
    results[i] = {picture_in(pictures, i, 0, 1, 0), picture_in(hints, i, 0, 0, 0.5F),
                  picture_in(hints, i, 1, 1, 0.5F), picture_in(originals, i, 0, 1, 0.5F)};
  }
  return results;
}

Predictor::Predictor(const ModelFile& model, const Config& config, HintParams params,
                     int max_at_once, Runtime& runtime)
    : store_(runtime.dtype) {
  Description description = Description::of(model);
  description.resize(config.size);
  params.size = description.architecture.size;
  params.largest_side = description.largest_side();
  SamplingOptions options(config, description.schedule);
  options.batch = std::min(options.batch, max_at_once);
  sampler_.emplace(store_, description.architecture, params, std::move(options), runtime);
  with_model_context(model, [&] { store_.load(parameters_of(model)); });
}

HintParams Predictor::params_of(const Config& config) {
  return {0, config.prediction_draws_lines, config.prediction_warps};
}

Picture Predictor::colour(Picture line, Picture reference, const ProgressCallback& on_progress) {
  const ColourInput input{std::move(line), std::move(reference)};
  return sampler_->sample({&input, 1}, on_progress)[0].result;
}

const PredictorSpec& predictor_spec() {
  const auto open = [](const ModelFile& model, const Config& config, Runtime& runtime) {
    return std::make_unique<Predictor>(model, config, Predictor::params_of(config), 1, runtime);
  };
  static const PredictorSpec spec{{kRecipe}, schema_of<Config>, open};
  return spec;
}

}  // namespace ingot::diffusion
