#include "launcher/selftest.h"

#include "kernels/core/random.h"
#include "models/training/trainer.h"

namespace ingot::selftest {
namespace {

// Of the tensors that `a` has.
double dot(const NamedTensors& a, const NamedTensors& b) {
  double sum = 0;
  for (const auto& [name, tensor] : a) {
    const std::span<const float> values = tensor.values<float>();
    sum = std::transform_reduce(values.begin(), values.end(), b.at(name).values<float>().begin(),
                                sum, std::plus(), std::multiplies<double>());
  }
  return sum;
}

NamedTensors minus(NamedTensors a, const NamedTensors& b) {
  for (auto& [name, tensor] : a) {
    const std::span<float> values = tensor.values<float>();
    std::ranges::transform(values, b.at(name).values<float>(), values.begin(), std::minus());
  }
  return a;
}

// Some filters start at or near zero, which would hide every layer before them. These are He's, and
// also sum to zero, so that the mean of a ReLU's results favours no class and masks have several.
NamedTensors with_random_filters(NamedTensors weights) {
  kernels::Random random(0, 0, 0, kernels::Use::weights);
  for (auto& [name, tensor] : weights) {
    const std::span<float> values = tensor.values<float>();
    const size_t fan_in = values.size() / tensor.shape()[0];
    if (fan_in == 1) continue;
    const float bound = std::sqrt(6 / float(fan_in));
    for (size_t first = 0; first < values.size(); first += fan_in) {
      const std::span<float> filter = values.subspan(first, fan_in);
      for (float& value : filter) value = random.uniform(-bound, bound);
      const float mean = std::accumulate(filter.begin(), filter.end(), 0.F) / float(fan_in);
      for (float& value : filter) value -= mean;
    }
  }
  return weights;
}

// An untrained network of norms and ReLUs is chaotic: rounding to bf16 alone changes its gradient
// beyond recognition. It is tame if each norm's bias keeps most of its ReLU open.
NamedTensors with_open_relus(NamedTensors weights) {
  constexpr std::string_view kBias = "bias";
  for (auto& [name, tensor] : weights) {
    if (!name.ends_with(kBias)) continue;
    const auto weight = weights.find(name.substr(0, name.size() - kBias.size()) + "weight");
    if (weight != weights.end() && weight->second.shape().size() == 1)
      std::ranges::fill(tensor.values<float>(), 2.F);
  }
  return weights;
}

}  // namespace

Outcome run_case(const SelfTestCase& small, const Settings& settings, Runtime& runtime) {
  Trainer trainer(family_of(settings).plan_benchmark(settings, small.shape, runtime), runtime);
  const ParameterStore& store = trainer.store;
  store.load(with_random_filters(store.save()));
  // From before the step, so that a fault in training does not show as one in prediction too.
  ModelFile model = trainer.current_model();
  model.settings = settings.tree();
  model.source = small.recipe;

  const NamedTensors before = with_open_relus(store.save());
  store.load(before);
  trainer.step->run();
  return {trainer.optimizer.records(0, 1).front().loss, store.from_flat(store.gradients()),
          minus(store.save(), before),
          predict_generated(*open_session(model, settings, runtime), small.predicted)};
}

// Each limit in bf16 is over three times the largest error on the emulated GPU. In float32 they
// leave room for a ReLU or a label to tip the other way.
std::vector<Error> errors_of(const Outcome& got, const Outcome& wanted, DType dtype) {
  const auto limit = [&](double in_float32, double in_bf16) {
    return dtype == DType::bf16 ? in_bf16 : in_float32;
  };
  const NamedTensors& gradients = wanted.gradients;
  const NamedTensors missed = minus(got.gradients, gradients);
  // Adam turns the rounding errors of small gradients into whole steps. How far the update goes
  // down the CPU's gradient does not depend on those.
  const double descent = dot(gradients, got.update) / dot(gradients, wanted.update);
  const bool labels = wanted.prediction.kind == Prediction::Kind::labels;
  return {
      {"loss", std::abs(got.loss - wanted.loss) / std::max(std::abs(wanted.loss), 1.0),
       limit(1e-4, 1e-2)},
      {"gradient", std::sqrt(dot(missed, missed) / dot(gradients, gradients)), limit(1e-2, 0.2)},
      {"update", std::abs(descent - 1), limit(1e-3, 2e-2)},
      {"prediction", difference(got.prediction, wanted.prediction),
       labels ? limit(5e-3, 8e-2) : limit(1e-3, 3e-2)}};
}

}  // namespace ingot::selftest
