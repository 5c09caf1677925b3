// Several ranks against one, on a small network with synchronised batch norm and batch Dice.
#include "engine/distributed/host_communicator.h"
#include "engine/distributed/supervisor.h"
#include "engine/ops/layout/rearrange.h"
#include "engine/optimizer.h"
#include "engine/program.h"
#include "layers/blocks.h"
#include "layers/segmentation_loss.h"
#include "tests/support/scratch.h"
#include "tests/support/targets.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace {

constexpr int kBatch = 5;
constexpr Index3 kSize{2, 3, 5};

struct Trial {
  int ranks;
  bool through_host = false;
  bool captures_collectives = false;
  bool batch_dice = true;
  OptimizerOptions options = {
      {.schedule = {.peak_rate = 0.1}, .momentum = 0.9F, .clip_norm = 0.5F}, 0.01F, true, 1024};
};

template <class T>
HostTensor shard_of(const HostTensor& all, const Shard& shard) {
  Shape shape = all.shape();
  shape[0] = shard.count;
  const auto own = all.values<T>().subspan(element_count(shape) / shard.count * shard.first,
                                           element_count(shape));
  return HostTensor::of(std::vector<T>(own.begin(), own.end()), shape);
}

// Samples differ in their mean and in how much of them is labelled, so wrong weights would show.
struct HostBatch {
  HostTensor image, labels;

  HostBatch() {
    std::mt19937 random(6);
    image = random_tensor(ops::planes_type(kBatch, 2, kSize).shape, random);
    labels = random_labels(ops::labels_type(kBatch, kSize).shape, random, 0, 3);
    for (int64_t i = 0; i < kBatch * volume(kSize) * 2; ++i) {
      float& value = image.values<float>()[i];
      const int64_t sample = i / (2 * volume(kSize));
      value = float(Bf16(value + float(sample)));
    }
    std::fill_n(labels.values<int16_t>().begin(), 20, 3);
  }
};

struct Learner {
  ParameterStore store;
  Optimizer optimizer;
  Shard shard;
  Variable image;
  std::optional<Program> step;

  Learner(Runtime& runtime, const Trial& trial)
      : store(runtime.dtype),
        optimizer(*runtime.device, store, trial.options),
        shard(runtime.group.shard_of(kBatch)),
        image(*runtime.device, ops::planes_type(shard.count, 2, kSize)) {
    Graph graph;
    const Scope scope(graph, store);
    const Value input = emit(ops::ToChannelsLast{runtime.dtype}, graph.read(image));
    const Value first = batch_norm(scope / "a", conv(scope / 0, input, {9, {3, 3, 3}}),
                                   {.slope = 0.1F, .synchronised = &runtime.group});
    const Value second =
        batch_norm(scope / "b", conv(scope / 1, first, {9, {3, 3, 1}}),
                   {.slope = 0, .residual = first, .synchronised = &runtime.group});
    optimizer.minimise(dice_ce_loss(conv(scope / 2, second, {3}),
                                    graph.constant(shard_of<int16_t>(HostBatch().labels, shard)),
                                    {4, {{0}, {1}, {2}}, false, 3}, {trial.batch_dice}, shard));
    store.initialise(1);
    step.emplace(graph, runtime);
    image.upload(shard_of<float>(HostBatch().image, shard));
  }
};

struct Training {
  std::vector<double> first_gradient;
  std::vector<StepRecord> records;
  HostTensor weights;
};

class DataParallel : public OnEveryTarget {
 protected:
  // Each rank has a GPU of its own, and the back end's communicator, if there are enough.
  static void on_ranks(const Trial& trial, const std::function<void(Learner&, Runtime&)>& work) {
    const Target& target = GetParam();
    const bool own_gpus = !trial.through_host && target.gpu_count() >= trial.ranks;
    run_ranks(trial.ranks, nullptr, {60, [](const auto& /*cause*/) { std::abort(); }},
              [&](const ProcessGroup& group) {
                Runtime runtime{
                    target.open({.threads = 1, .deterministic = true}, own_gpus ? group.rank() : 0),
                    target.dtype};
                runtime.group = group;
                runtime.captures_collectives = trial.captures_collectives;
                if (own_gpus) runtime.communicator = runtime.device->connect(group.rendezvous());
                if (!runtime.communicator)
                  runtime.communicator = connect_through_host(group, *runtime.device);
                Learner learner(runtime, trial);
                with_collectives(runtime, [&] { work(learner, runtime); });
              });
  }

  // Rank 0's, once it is known that all hold the same bits.
  static Training trained(const Trial& trial, int steps = 10) {
    std::vector<Training> results(trial.ranks);
    on_ranks(trial, [&](Learner& learner, const Runtime& runtime) {
      Training& result = results[runtime.group.rank()];
      for (int step = 0; step < steps; ++step) {
        learner.step->run();
        if (step == 0) result.first_gradient = as_doubles(learner.store.gradients().download());
      }
      result.records = learner.optimizer.records(0, steps);
      result.weights = learner.store.weights().download();
    });
    for (const Training& other : results) EXPECT_TRUE(other.weights == results[0].weights);
    return results[0];
  }

  // In bf16, a statistic's last bit may change how an activation is rounded.
  static double tolerance() { return GetParam().dtype == DType::f32 ? 1e-5 : 0x1p-7; }
};

TEST_P(DataParallel, UnevenSharesGiveOneRanksGradientLossAndStatistics) {
  for (const bool batch_dice : {true, false}) {
    const Training alone = trained({.ranks = 1, .batch_dice = batch_dice}, 1);
    for (const int ranks : {2, 3}) {
      const Training shared = trained({.ranks = ranks, .batch_dice = batch_dice}, 1);
      fmt::print("{} ranks: gradient error {:.2g}\n", ranks,
                 relative_error(shared.first_gradient, alone.first_gradient));
      EXPECT_TRUE(close(shared.first_gradient, alone.first_gradient, tolerance())) << ranks;
      EXPECT_TRUE(close(as_doubles(shared.weights), as_doubles(alone.weights), tolerance()));
      EXPECT_NEAR(shared.records[0].loss, alone.records[0].loss, tolerance());
      EXPECT_GT(shared.records[0].gradient_norm, 0.5);  // so it was clipped
    }
  }
}

// With two ranks, no order of additions can matter.
TEST_P(DataParallel, NeitherBucketsNorGraphsNorTheTransportChangeABit) {
  const HostTensor plain = trained({.ranks = 2}).weights;
  EXPECT_TRUE(trained({.ranks = 2, .captures_collectives = true}).weights == plain);
  EXPECT_TRUE(trained({.ranks = 2, .through_host = true, .captures_collectives = true}).weights ==
              plain);
  for (const size_t bytes : {size_t{0}, size_t{1} << 30}) {
    Trial trial{.ranks = 2};
    trial.options.bucket_bytes = bytes;
    EXPECT_TRUE(trained(trial).weights == plain) << bytes;
  }
}

TEST_P(DataParallel, Bf16TransportOnlyRounds) {
  Trial trial{.ranks = 3};
  const std::vector<double> exact = trained(trial, 1).first_gradient;
  trial.options.sends_bf16 = true;
  const std::vector<double> rounded = trained(trial, 3).first_gradient;
  EXPECT_TRUE(std::ranges::all_of(rounded, [](double g) { return float(Bf16(float(g))) == g; }));
  EXPECT_NE(rounded, exact);
  EXPECT_TRUE(close(rounded, exact, 0x1p-6));  // each of three terms and two sums is rounded
}

TEST_P(DataParallel, ANanOnOneRankSkipsTheStepOnAll) {
  const HostTensor steady = trained({.ranks = 3}, 2).weights;
  on_ranks({.ranks = 3}, [&](Learner& learner, const Runtime& runtime) {
    const HostTensor good = learner.image.download();
    HostTensor bad = good;
    if (runtime.group.rank() == 2) bad.values<float>()[7] = NAN;
    for (const HostTensor* image : std::array<const HostTensor*, 3>{&good, &bad, &good}) {
      learner.image.upload(*image);
      learner.step->run();
    }
    EXPECT_TRUE(learner.optimizer.records(1, 2)[0].skipped());
    EXPECT_TRUE(learner.store.weights().download() == steady);
  });
}

TEST_P(DataParallel, ARankThatThrowsBetweenSumsFreesTheOthers) {
  const auto work = [](Learner& learner, const Runtime& runtime) {
    for (int step = 0;; ++step) {
      if (step == 2 && runtime.group.rank() == 1) refuse("the first cause");
      learner.step->run();
      if (runtime.group.rank() != 1) learner.optimizer.steps_done();
    }
  };
  for (const bool recorded : {false, true})
    EXPECT_EQ(refusal([&] { on_ranks({.ranks = 3, .captures_collectives = recorded}, work); }),
              "the first cause");
}

TEST_P(DataParallel, RunningStatisticsFollowTheWholeBatch) {
  const HostTensor image = HostBatch().image;
  std::vector<double> means(2);
  std::vector<double> variances(2, 0.9);
  const auto count = double(kBatch * volume(kSize));
  const auto each = [&](const auto& visit) {
    for (int64_t i = 0; i < 2 * int64_t(count); ++i)
      visit(i / volume(kSize) % 2, image.values<float>()[i]);
  };
  each([&](int64_t c, double value) { means[c] += value / count; });
  each([&](int64_t c, double value) {
    variances[c] += 0.1 * std::pow(value - means[c], 2) / (count - 1);
  });

  run_ranks(2, nullptr, {60, {}}, [&](const ProcessGroup& group) {
    Runtime runtime{GetParam().open(), GetParam().dtype};
    runtime.communicator = connect_through_host(group, *runtime.device);
    ParameterStore store(runtime.dtype);
    Graph graph;
    const Value own = emit(ops::ToChannelsLast{runtime.dtype},
                           graph.constant(shard_of<float>(image, group.shard_of(kBatch))));
    batch_norm(Scope(graph, store), own, {.synchronised = &group});
    store.allocate(*runtime.device);
    store.initialise(0);
    Program(graph, runtime).run();
    const NamedTensors saved = store.save();
    EXPECT_TRUE(
        close(as_doubles(saved.at("running_mean")), {0.1 * means[0], 0.1 * means[1]}, 1e-6));
    EXPECT_TRUE(close(as_doubles(saved.at("running_var")), variances, 1e-6));
  });
}

TEST_P(DataParallel, ANetworkFaultEndsEveryWait) {
  if (GetParam().kind != Target::Kind::emulated_gpu || !INGOT_HAS_NCCL)
    GTEST_SKIP() << "only an emulated NCCL's network can be cut";
  const auto work = [](Learner& learner, const Runtime& runtime) {
    if (runtime.group.is_first()) emulated_controls().network_down = true;
    runtime.group.barrier();
    learner.step->run();
    learner.optimizer.steps_done();
  };
  EXPECT_THAT(refusal<std::runtime_error>(
                  [&] { on_ranks({.ranks = 2, .captures_collectives = true}, work); }),
              mentions({"NCCL failed", "the network is down"}));
  emulated_controls() = {};
}

INGOT_ON_EVERY_TARGET(DataParallel);

}  // namespace
}  // namespace ingot::test
