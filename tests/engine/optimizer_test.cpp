#include "engine/optimizer.h"

#include "engine/ops/layout/rearrange.h"
#include "engine/program.h"
#include "layers/blocks.h"
#include "layers/segmentation_loss.h"
#include "tests/support/scratch.h"
#include "tests/support/targets.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace {

using Method = UpdateParams::Method;

// A one-layer classifier, beside a layer that the loss does not use.
struct Classifier {
  ParameterStore store;
  Optimizer optimizer;
  Variable image;
  std::optional<Program> step;

  Classifier(Runtime& runtime, const OptimizerOptions& options)
      : store(runtime.dtype),
        optimizer(*runtime.device, store, options),
        image(*runtime.device, TensorType::activation(runtime.dtype, 1, {2, 3, 4}, 5)) {
    std::mt19937 random(4);
    image.upload(random_tensor(image.type().shape, random));
    Graph graph;
    conv(Scope(graph, store) / "unused", graph.read(image), {2});
    optimizer.minimise(dice_ce_loss(logits(graph),
                                    graph.constant(random_labels({1, 2, 3, 4}, random, 0, 2)),
                                    {3, {{0}, {1}, {2}}}, {}));
    store.initialise(1);
    step.emplace(graph, runtime);
  }
  Value logits(Graph& graph) {
    return conv(Scope(graph, store) / "used", graph.read(image), {3, {3, 3, 3}});
  }
};

// torch.optim's documented algorithms, for one element.
struct ReferenceElement {
  double weight;
  double first = 0;
  double second = 0;

  void update(const UpdateParams& params, double gradient, double decay, double rate, int count) {
    if (params.method == Method::adamw) {
      weight -= rate * decay * weight;
    } else {
      gradient += decay * weight;
    }
    if (params.method == Method::sgd) {
      first = params.momentum * first + gradient;
      weight -= rate * (params.nesterov ? gradient + params.momentum * first : first);
      return;
    }
    first = params.momentum * first + (1 - params.momentum) * gradient;
    second = params.second_beta * second + (1 - params.second_beta) * gradient * gradient;
    weight -= rate * first / (1 - std::pow(params.momentum, count)) /
              (std::sqrt(second / (1 - std::pow(params.second_beta, count))) + params.epsilon);
  }
};

constexpr Schedule kFalling{.curve = Schedule::Curve::polynomial, .peak_rate = 0.05, .steps = 8};

class Optimizers : public OnEveryTarget {
 protected:
  void expect_reference_steps(const OptimizerOptions& options) {
    Classifier net(runtime_, options);
    const NamedTensors initial = net.store.save();
    std::map<std::string, std::vector<ReferenceElement>> expected;
    for (const char* name : {"used.weight", "used.bias"}) {
      for (const double weight : as_doubles(initial.at(name))) expected[name].push_back({weight});
    }
    for (int step = 0; step < 6; ++step) {
      net.step->run();
      const std::vector<double> flat = as_doubles(net.store.gradients().download());
      const double norm =
          std::sqrt(std::inner_product(flat.begin(), flat.end(), flat.begin(), 0.0));
      const double clip = options.params.clip_norm > 0
                              ? std::min(1.0, options.params.clip_norm / (norm + 1e-6))
                              : 1;
      const double rate = 0.05 * (1 - step / 8.0);
      const StepRecord record = net.optimizer.records(step, step + 1).at(0);
      EXPECT_NEAR(record.gradient_norm, norm, 1e-5 * norm);
      EXPECT_FLOAT_EQ(record.rate, rate);
      for (const auto& [name, gradient] : net.store.from_flat(net.store.gradients())) {
        const double decay =
            options.decay_vectors || name == "used.weight" ? options.weight_decay : 0;
        std::vector<double> want;
        for (ReferenceElement& element : expected.at(name)) {
          element.update(options.params, clip * gradient.values<float>()[want.size()], decay, rate,
                         step + 1);
          want.push_back(element.weight);
        }
        EXPECT_TRUE(close(as_doubles(net.store.save().at(name)), want, 1e-5))
            << name << " at step " << step;
      }
    }
    EXPECT_TRUE(net.store.save().at("unused.weight") == initial.at("unused.weight"));
  }
};

TEST_P(Optimizers, NesterovSgdWithClipping) {
  expect_reference_steps(
      {{.schedule = kFalling, .momentum = 0.99F, .nesterov = true, .clip_norm = 0.3F}, 0.1F});
}

TEST_P(Optimizers, PlainSgd) {
  expect_reference_steps({{.schedule = kFalling, .momentum = 0.9F, .clip_norm = 1e3}});
}

TEST_P(Optimizers, Adam) { expect_reference_steps({{Method::adam, kFalling, 0.9F}, 0.1F}); }

TEST_P(Optimizers, AdamwThatSparesVectors) {
  expect_reference_steps({{Method::adamw, kFalling, 0.8F}, 0.5F, false});
}

TEST_P(Optimizers, APausedParameterRestsAndThenStartsAdamAfresh) {
  OptimizerOptions options{{Method::adam, {.peak_rate = 0.05}, 0.9F}, 0.1F};
  options.decay_biases = false;
  options.pausable = [](const std::string& name) { return name == "used.weight"; };
  Classifier net(runtime_, options);
  std::map<std::string, std::vector<ReferenceElement>> expected;
  for (const char* name : {"used.weight", "used.bias"}) {
    for (const double weight : as_doubles(net.store.save().at(name)))
      expected[name].push_back({weight});
  }
  for (int step = 0; step < 5; ++step) {
    net.optimizer.pause(step < 3);
    net.step->run();
    net.optimizer.load(net.optimizer.save());
    for (const auto& [name, gradient] : net.store.from_flat(net.store.gradients())) {
      const bool is_bias = name == "used.bias";
      std::vector<double> want;
      for (ReferenceElement& element : expected.at(name)) {
        if (const int count = is_bias ? step + 1 : step - 2; count > 0)
          element.update(options.params, gradient.values<float>()[want.size()], is_bias ? 0 : 0.1,
                         0.05, count);
        want.push_back(element.weight);
      }
      EXPECT_TRUE(close(as_doubles(net.store.save().at(name)), want, 1e-5))
          << name << " at step " << step;
    }
  }
}

TEST_P(Optimizers, AStepThatIsNotFiniteChangesOnlyTheCounter) {
  const OptimizerOptions options{{Method::adamw, {.peak_rate = 0.01}, 0.9F}, 0.1F};
  Classifier steady(runtime_, options);
  Classifier upset(runtime_, options);
  const HostTensor good = upset.image.download();
  HostTensor bad = good;
  bad.values<float>()[7] = INFINITY;
  for (const HostTensor* image : std::array<const HostTensor*, 3>{&good, &bad, &good}) {
    upset.image.upload(*image);
    upset.step->run();
    if (image == &good) steady.step->run();
  }
  EXPECT_TRUE(upset.store.save() == steady.store.save());
  EXPECT_EQ(upset.optimizer.steps_done(), 3);
  const auto records = upset.optimizer.records(0, 3);
  EXPECT_TRUE(!records[0].skipped() && records[1].skipped() && !records[2].skipped());
}

TEST_P(Optimizers, SamplesThatAccumulateTrainAsOneBatchDoes) {
  const auto trained = [&](bool one_by_one) {
    std::mt19937 random(5);
    ParameterStore store(runtime_.dtype);
    Optimizer optimizer(*runtime_.device, store, {{.schedule = kFalling, .momentum = 0.9F}, 0.1F});
    const auto loss_in = [&](Graph& graph, const Index3& size) {
      const HostTensor planes = random_tensor(ops::planes_type(1, 3, size).shape, random);
      const Value image = emit(ops::ToChannelsLast{runtime_.dtype}, graph.constant(planes));
      return cross_entropy_loss(
          conv(Scope(graph, store), image, {2, {3, 3, 3}}),
          graph.constant(random_labels(ops::labels_type(1, size).shape, random, 0, 1)));
    };
    std::vector<Graph> graphs(one_by_one ? 2 : 1);
    const Value first = loss_in(graphs.front(), {2, 3, 4});
    const Value second = loss_in(graphs.back(), {5, 1, 3});
    if (one_by_one) {
      optimizer.accumulate(first);
      optimizer.accumulate(second);
      graphs.push_back(optimizer.update_with_mean(2));
    } else {
      optimizer.minimise(emit(ops::Scale{0.5F}, emit(ops::Add{}, first, second)));
    }
    const std::vector<Program> programs = Program::untuned(graphs, runtime_);
    store.initialise(1);
    for (int step = 0; step < 3; ++step) std::ranges::for_each(programs, &Program::run);
    std::vector<double> results = as_doubles(store.weights().download());
    for (const StepRecord& record : optimizer.records(0, 3)) results.push_back(record.loss);
    return results;
  };
  EXPECT_TRUE(close(trained(true), trained(false), 1e-6));
}

TEST_P(Optimizers, AnotherProgramSeesEachUpdate) {
  Classifier net(runtime_, {{.schedule = {.peak_rate = 0.5}}});
  Graph graph;
  const Variable logits = graph.output(net.logits(graph));
  const Program inference(graph, runtime_);
  const auto infer = [&] { return inference.run(), logits.download(); };
  const HostTensor before = infer();
  net.step->run();
  const HostTensor after = infer();
  EXPECT_FALSE(after == before);
  net.store.load(net.store.save());  // which makes the working copy afresh
  EXPECT_TRUE(infer() == after);
}

TEST_P(Optimizers, SavedStateContinuesToTheBit) {
  const OptimizerOptions options{{Method::adam, kFalling, 0.9F}, 0.1F};
  Classifier first(runtime_, options);
  Classifier second(runtime_, options);
  for (int step = 0; step < 3; ++step) first.step->run();
  second.store.load(first.store.save());
  second.optimizer.load(first.optimizer.save());
  first.step->run();
  second.step->run();
  EXPECT_TRUE(second.store.save() == first.store.save());
  EXPECT_TRUE(second.optimizer.save() == first.optimizer.save());
}

TEST_P(Optimizers, MismatchedWeightsAreAllListedAndNoneIsLoaded) {
  const Classifier net(runtime_, {});
  const NamedTensors before = net.store.save();
  NamedTensors tensors = before;
  tensors.erase("used.bias");
  tensors["used.weight"] = HostTensor(DType::f32, {3, 4, 3, 3, 3});
  tensors["unused.bias"].values<float>()[0] = NAN;
  tensors["extra"] = {};
  EXPECT_THAT(refusal([&] { net.store.load(tensors); }),
              mentions({"used.bias is missing",
                        "used.weight is f32[3,4,3,3,3] and should be f32[3,5,3,3,3]",
                        "unused.bias holds NaN", "extra is not part"}));
  EXPECT_TRUE(net.store.save() == before);
}

TEST_P(Optimizers, TheAverageFollowsEveryParameterAndRestsInASkippedStep) {
  Classifier net(runtime_, {.params = {Method::adam, kFalling, 0.9F}, .ema_half_life = 2});
  ParameterStore& ema = *net.optimizer.ema();
  ema.initialise(2);
  std::map<std::string, std::vector<double>> expected;
  for (const auto& [name, tensor] : ema.save()) expected[name] = as_doubles(tensor);
  for (int step = 0; step < 3; ++step) {
    net.step->run();
    for (const auto& [name, tensor] : net.store.save()) {
      std::ranges::transform(
          expected[name], as_doubles(tensor), expected[name].begin(),
          [](double before, double now) { return std::lerp(now, before, std::sqrt(0.5)); });
    }
  }
  const NamedTensors before = ema.save();
  for (const auto& [name, tensor] : before)
    EXPECT_TRUE(close(as_doubles(tensor), expected[name], 1e-6)) << name;
  if (ema.working_copy()) {
    EXPECT_TRUE(close(as_doubles(ema.working_copy().download()),
                      as_doubles(ema.weights().download()), 0x1p-8));
  }
  net.image.upload(HostTensor::of(std::vector<float>(120, NAN), net.image.type().shape));
  net.step->run();
  EXPECT_TRUE(ema.save() == before);
}

INGOT_ON_EVERY_TARGET(Optimizers);

}  // namespace
}  // namespace ingot::test
