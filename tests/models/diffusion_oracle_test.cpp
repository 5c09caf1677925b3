#include "engine/ops/diffusion/sampler.h"
#include "models/diffusion/training.h"
#include "models/recipes.h"
#include "tests/support/oracle.h"
#include "tests/support/targets.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace diffusing {

using namespace diffusion;

Value pictures_in(Graph& graph, const HostTensor& last) {
  return graph.constant(last, Layout::channels);
}

class DiffusionOracle : public OnEveryTarget {};

TEST_P(DiffusionOracle, anime_diffusion) {
  if (GetParam().kind == Target::Kind::emulated_gpu) {  // the thin kernels have tests of their own
    runtime_.device = GetParam().open(
        {.deterministic = true, .convolutions = DeviceOptions::Convolutions::library});
  }
  const Oracle oracle("anime-diffusion");
  const Description published(builtin_recipe(kRecipe));
  SamplerSteps noising;
  for (const double t : as_doubles(oracle.input("t")))
    noising.push_back(published.schedule.noising(int(t)));

  ParameterStore store(runtime_.dtype);
  Optimizer optimizer(*runtime_.device, store, {});
  Graph graph;
  const auto given = [&](const char* name) {
    return pictures_in(graph, channels_last(oracle.input(name)));
  };
  Denoiser network{{graph, store}, published.architecture};
  const DenoisingLoss step = denoising_loss(
      network,
      {given("reference"), concatenate(given("condition"), given("distorted")), {}, runtime_.dtype},
      graph.constant(HostTensor::of(noising, ops::coefficients_type(2).shape)), given("noise"));
  const std::map<std::string, Variable> outputs{
      {"input", graph.output(step.input)},
      {"bottom", graph.output(step.outputs.bottom)},
      {"noise_prediction", graph.output(step.outputs.noise)}};
  optimizer.minimise(step.loss);
  const Program program(graph, runtime_);
  store.load(oracle.parameters());
  program.run();

  StepResults results{optimizer.records(0, 1).at(0).loss, {}, store.from_flat(store.gradients())};
  for (const auto& [name, value] : outputs)
    results.outputs[name] = channels_first(value.download());
  oracle.expect_match(results, runtime_.dtype, {.norm = 0.02, .projection = 0.1});
}

INGOT_ON_EVERY_TARGET(DiffusionOracle);

// The fine-tuning step of a tiny network, with a learning rate of 0.
struct TinyTrip {
  explicit TinyTrip(const Json& changes = {}, const std::optional<HostTensor>& fixed_start = {}) {
    Settings settings = builtin_recipe("anime-diffusion-finetune");
    settings.override_with(
        parse_yaml(
            "network: {size: 8, width: 16, multipliers: [1, 2], blocks: 1, heads: 2, groups: 4}",
            ""),
        "the test");
    settings.override_with(changes, "the test");
    const TrainingConfig options(settings);
    const Description description(settings);
    const RoundTrip trip = round_trip_of(options, description.schedule).value();
    std::mt19937 random(4);
    Graph graph;
    const Value keys = graph.constant(HostTensor::of(
        std::vector<kernels::SampleKey>{{1, 2, 0}, {1, 2, 1}}, ops::keys_type(2).shape));
    const DiffusionBatch batch{pictures_in(graph, random_tensor({2, 1, 8, 8, 3}, random, 0, 0.5F)),
                               pictures_in(graph, random_tensor({2, 1, 8, 8, 4}, random)), keys,
                               DType::f32};
    Denoiser network{{graph, store},
                     description.architecture,
                     options.dropout,
                     {graph.constant(HostTensor::of(std::vector<kernels::SampleKey>{{1, 2, 0}}))}};
    const Value first =
        fixed_start ? pictures_in(graph, *fixed_start) : inverted(network, batch, trip);
    start = graph.output(first);
    optimizer.minimise(sampling_loss(network, batch, trip, first, 1.F / 384));
    program.emplace(graph, runtime);
    store.initialise(3);
  }

  double loss() {
    program->run();
    const int64_t done = optimizer.steps_done();
    return optimizer.records(done - 1, done)[0].loss;
  }
  NamedTensors gradients() {
    loss();
    return store.from_flat(store.gradients());
  }

  Runtime runtime{Target{Target::Kind::cpu, DType::f32}.open()};
  ParameterStore store{DType::f32};
  Optimizer optimizer{*runtime.device, store, {}};
  Variable start;
  std::optional<Program> program;
};

TEST(Finetuning, TheGradientThroughSamplingMatchesFiniteDifferences) {
  // Little noise, so that few guesses lie at the clamp's corners, where a difference is no slope.
  const Json mild{{"noise.last_beta", 5e-4}, {"finetuning.eta", 0.5}, {"network.cbam", true}};
  TinyTrip whole(mild);
  const NamedTensors gradients = whole.gradients();
  // Inversion is not differentiated, so the differences must hold its result still.
  TinyTrip trip(mild, whole.start.download());
  EXPECT_TRUE(trip.gradients() == gradients);

  const NamedTensors weights = trip.store.save();
  double worst = 0;
  for (const std::string part :
       {"time_embedding", "input", "encoder_block", "bottom_block.1", "decoder_block",
        "channel_attention", "spatial_attention", "output"}) {
    const auto is_in_part = [&](const std::string& name) {
      return name.find(part) != std::string::npos;
    };
    double norm = 0;
    for (const auto& [name, gradient] : gradients) {
      for (const double value : as_doubles(gradient)) norm += is_in_part(name) ? value * value : 0;
    }
    norm = std::sqrt(norm);
    const double step = std::min(2e-5 / norm, 0.01);
    const auto loss_after = [&](double distance) {
      NamedTensors moved = weights;
      for (auto& [name, tensor] : moved) {
        for (size_t i = 0; is_in_part(name) && i < tensor.values<float>().size(); ++i)
          tensor.values<float>()[i] +=
              float(distance * gradients.at(name).values<float>()[i] / norm);
      }
      trip.store.load(moved);
      return trip.loss();
    };
    const double error = std::abs((loss_after(step) - loss_after(-step)) / (2 * step) / norm - 1);
    EXPECT_LT(error, 0.01) << part << ", whose gradient has the norm " << norm;
    worst = std::max(worst, error);
  }
  fmt::print("worst relative error of a slope: {:.1e}\n", worst);
}

TEST(Finetuning, RecomputingChangesNoBit) {
  TinyTrip recomputing({{"dropout", 0.2}, {"finetuning.eta", 1}});
  TinyTrip keeping({{"dropout", 0.2}, {"finetuning.eta", 1}, {"finetuning.recompute", false}});
  EXPECT_TRUE(recomputing.gradients() == keeping.gradients());
  EXPECT_EQ(recomputing.loss(), keeping.loss());
  EXPECT_LT(recomputing.program->arena_bytes(), keeping.program->arena_bytes());
}

class NoiseSchedules : public testing::Test {
 protected:
  double buffer(const char* name, int t) const { return buffers_.at(name).values<float>()[t]; }

  NoiseSchedule schedule_{builtin_recipe(kRecipe)};
  NamedTensors buffers_ = schedule_.buffers();
};

TEST_F(NoiseSchedules, DdimTakesUpstreamsTenSteps) {
  const SamplerSteps moves = schedule_.ddim(10, 1);
  ASSERT_EQ(moves.size(), 10);
  for (int i = 0; i < 10; ++i) {
    const int t = 901 - 100 * i;
    const double now = buffer("gammas", t);
    const double next = buffer("gammas", std::max(t - 100, 0));
    const double sigma = std::sqrt((1 - next) / (1 - now) * (1 - now / next));
    EXPECT_EQ(moves[i].timestep, t);
    EXPECT_EQ(moves[i].stream, i + 1);
    EXPECT_TRUE(close({moves[i].guess_x, moves[i].guess_e, moves[i].of_guess, moves[i].of_e,
                       moves[i].of_noise, moves[i].of_x},
                      {1 / std::sqrt(now), std::sqrt((1 - now) / now), std::sqrt(next),
                       std::sqrt(1 - next - sigma * sigma), sigma, 0},
                      1e-6));
    EXPECT_EQ(schedule_.ddim(10, 0)[i].of_noise, 0);
  }
}

TEST_F(NoiseSchedules, DdpmFollowsThePosteriorAndInversionEndsWhereDdimStarts) {
  const SamplerSteps moves = schedule_.ddpm(1000);
  for (const int t : {999, 500, 100}) {
    const SamplerCoefficients& move = moves.at(999 - t);
    EXPECT_EQ(move.timestep, t);
    EXPECT_TRUE(close({move.of_guess, move.of_x, move.of_noise},
                      {buffer("posterior_mean_coef1", t), buffer("posterior_mean_coef2", t),
                       std::sqrt(buffer("posterior_variance", t))},
                      1e-5));
  }
  for (const SamplerCoefficients& last : {moves.back(), schedule_.ddpm(7).back()})
    EXPECT_EQ((std::array{last.of_guess, last.of_x, last.of_noise}), (std::array{1.F, 0.F, 0.F}));
  EXPECT_EQ(schedule_.ddpm(7)[0].timestep, 999);

  const SamplerSteps back = schedule_.inversion(10);
  ASSERT_EQ(back.size(), 10);
  EXPECT_EQ(back.back().timestep, 801);
  EXPECT_FLOAT_EQ(back.back().of_guess, std::sqrt(buffer("gammas", 901)));
  EXPECT_FLOAT_EQ(back.back().of_e, std::sqrt(1 - buffer("gammas", 901)));
}

}  // namespace diffusing
}  // namespace ingot::test
