#include "launcher/selftest.h"

#include "kernels/core/random.h"
#include "models/training/trainer.h"

namespace ingot::selftest {
namespace {

// The dot product over all the tensors in `a`.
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

// Some filters start at or near zero, which would hide every earlier layer's gradient. This gives
// all filters He initialisation with zero mean, so that the positive mean of a ReLU's output
// favours no class and the predicted masks hold several.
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
// beyond recognition. A bias of 2 in each norm keeps most ReLUs active, which makes it stable.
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

Outcome run_case(const SelfTestCase& test_case, const Settings& settings, Runtime& runtime) {
  Trainer trainer(family_of(settings).plan_benchmark(settings, test_case.shape, runtime), runtime);
  const ParameterStore& store = trainer.store;
  store.load(with_random_filters(store.save()));
  // Predict with the weights from before the step, so that a fault in training does not also show
  // as one in prediction.
  ModelFile model = trainer.current_model();
  model.settings = settings.tree();
  model.source = test_case.recipe;

  const NamedTensors before = with_open_relus(store.save());
  store.load(before);
  trainer.step->run();
  return {trainer.optimizer.records(0, 1).front().loss, store.from_flat(store.gradients()),
          minus(store.save(), before),
          predict_generated(*open_session(model, settings, runtime), test_case.predicted)};
}

// Each bf16 tolerance is over three times the largest error on the emulated GPU. The float32 ones
// allow for rounding that flips a ReLU or a label.
std::vector<Error> errors_of(const Outcome& got, const Outcome& wanted, DType dtype) {
  const auto limit = [&](double in_float32, double in_bf16) {
    return dtype == DType::bf16 ? in_bf16 : in_float32;
  };
  const NamedTensors& gradients = wanted.gradients;
  const NamedTensors missed = minus(got.gradients, gradients);
  // Adam amplifies the rounding errors of small gradients into full-size steps. So updates are
  // compared by their projection on the CPU's gradient, which those errors hardly affect.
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
