#include <set>

#include "launcher/cli/settings.h"
#include "models/phtrans/crops.h"
#include "models/phtrans/dataset.h"
#include "models/phtrans/family.h"
#include "models/phtrans/network.h"
#include "models/training/plan.h"
#include "tests/support/scratch.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;

Settings phtrans_settings(const std::string& recipe, const GivenFlags& flags = {},
                          const fs::path& config = {}) {
  Arguments arguments;
  arguments.recipe = recipe;
  arguments.upstream.flags = flags;
  arguments.config = config;
  arguments = with_upstream_flags(with_configuration(arguments));
  return settings_of(arguments);
}

TEST(PhtransRecipes, HaveUpstreamsParametersDropRatesAndBuffers) {
  for (const auto& [recipe, classes, count] :
       {std::tuple{"phtrans-coarse", 2, 6'678'568}, {"phtrans-fine", 14, 6'677'528}}) {
    const phtrans::Architecture architecture(phtrans_settings(recipe));
    ParameterStore store(DType::f32);
    Graph graph;
    network(Scope(graph, store),
            graph.read(Variable(TensorType::activation(DType::f32, 1, architecture.size(), 1))),
            architecture, classes);
    int64_t total = 0;
    for (const Parameter& parameter : store.parameters()) {
      total += element_count(parameter.spec.file_shape);
      EXPECT_EQ(parameter.spec.is_bias, parameter.spec.name.ends_with("bias_table"));
    }
    EXPECT_EQ(total, count);
    EXPECT_THAT(architecture.stages[4].drop_paths,
                ElementsAre(testing::FloatEq(4.F / 70), testing::FloatEq(5.F / 70)));
  }
  const NamedTensors buffers =
      with_buffers({}, phtrans::Architecture(phtrans_settings("phtrans-fine")));
  EXPECT_EQ(buffers.size(), 15);
  EXPECT_EQ(buffers.at("up_layers.0.swin_blocks.1.attn_mask").shape(), (Shape{144, 48, 48}));
  EXPECT_EQ(
      buffers.at("down_layers.4.swin_blocks.0.attn.relative_position_index").values<int64_t>()[1],
      121);
}

TEST(PhtransRecipes, SchedulesFollowTimms) {
  const auto rate = [](const std::string& name, int64_t epoch) {
    const Settings settings =
        phtrans_settings("phtrans-fine", {{"--opts", {"TRAIN.LR_SCHEDULER.NAME", name}}});
    return RunPlan(phtrans::TrainingConfig(settings).trainer, 1, 512)
        .optimizer.params.schedule.rate(epoch * 512);
  };
  EXPECT_DOUBLE_EQ(rate("cosine", 0), 5e-7);
  EXPECT_DOUBLE_EQ(rate("cosine", 10), (5e-7 + 5e-4) / 2);
  EXPECT_DOUBLE_EQ(rate("cosine", 20),
                   5e-6 + (5e-4 - 5e-6) * (1 + std::cos(std::numbers::pi / 15)) / 2);
  EXPECT_DOUBLE_EQ(rate("cosine", 300), 5e-6);
  EXPECT_DOUBLE_EQ(rate("linear", 20), 5e-4);
  EXPECT_DOUBLE_EQ(rate("linear", 160), (5e-4 + 5e-6) / 2);
  EXPECT_DOUBLE_EQ(rate("step", 29), 5e-4);
  EXPECT_DOUBLE_EQ(rate("step", 60), 5e-6);
}

TEST(PhtransRecipes, UpstreamsFilesThenItsOptsThenItsFlagsApply) {
  const Scratch folder;
  folder.write("base/all.yaml",
               "BASE: ['']\nTRAIN: {EPOCHS: 40, BASE_LR: 1e-3}\nDATASET:\n  COARSE: {SIZE: [32, "
               "32, 32]}\n  FINE: {SIZE: [48, 64, 64]}\n");
  const fs::path file = folder.write(
      "own.yaml",
      "\xEF\xBB\xBF"
      "BASE: [base/all.yaml]\r\nTRAIN:\r\n  EPOCHS: 80\r\n  OPTIMIZER:\r\n    BETAS: (0.8, 0.9)\r\n"
      "DATALOADER: {BATCH_SIZE: 2, NUM_WORKERS: 3}\r\nMODEL:\r\n  COARSE: &both {QK_SCALE: None, "
      "DROP_RATE: 0}\r\n  FINE: {<<: *both, DROP_RATE: "
      "0.1}\r\n");
  const Settings fine = phtrans_settings(
      "phtrans-fine",
      {{"--opts", {"DATASET.DA.DO_MIRROR", "True", "DATALOADER.BATCH_SIZE", "3", "AMP", "False"}},
       {"--batch-size", {"4"}}},
      file);
  EXPECT_EQ(fine["epochs"].value, 80);
  EXPECT_EQ(phtrans::TrainingConfig(fine).trainer.warmup, 0.25);
  EXPECT_EQ(fine["optimizer.learning_rate"].value, 1e-3);
  EXPECT_THAT(fine["optimizer.betas"].numbers(0, 1), ElementsAre(0.8, 0.9));
  EXPECT_THAT(fine["network.size"].integers(1, 99), ElementsAre(48, 64, 64));
  EXPECT_EQ(fine["batch_per_device"].value, 4);
  EXPECT_EQ(fine["augmentation.mirror"].value, 0.5);
  EXPECT_EQ(fine["run.precision"].value, "float32");
  EXPECT_TRUE(fine["network.qkv_bias"].flag() && fine["network.qk_scale"].is_auto());

  const Settings coarse = phtrans_settings("phtrans-coarse", {}, file);
  EXPECT_THAT(refusal([&] { phtrans::Architecture{coarse}; }),
              mentions({"all.yaml", "DATASET.COARSE.SIZE", "The nearest is [64, 64, 64]"}));
  EXPECT_THAT(refusal([&] { phtrans_settings("unet", {}, file); }),
              mentions({"own.yaml", "not a configuration of the recipe unet"}));
  EXPECT_THAT(
      refusal([&] { phtrans_settings("phtrans-fine", {{"--opts", {"TRAIN.EPOCH", "3"}}}); }),
      mentions({"--opts", "TRAIN.EPOCHS"}));
  EXPECT_THAT(refusal([&] {
                phtrans_settings("phtrans-fine", {},
                                 folder.write("loop.yaml", "BASE: [loop.yaml]"));
              }),
              mentions({"its own parents"}));
}

TEST(PhtransEpochs, HoldEachLabelledCaseOnceAmongPseudoLabelledOnes) {
  std::map<int, int> draws;
  for (int epoch = 0; epoch < 100; ++epoch) {
    const std::vector<int> samples = phtrans::epoch_samples(64, 4, 20, 1, epoch);
    ASSERT_EQ(samples.size(), 64);
    for (int labelled = 0; labelled < 4; ++labelled)
      EXPECT_EQ(std::ranges::count(samples, labelled), 1);
    for (const int sample : samples) ++draws[sample];
  }
  EXPECT_EQ(draws.size(), 24);
  for (int pseudo = 4; pseudo < 24; ++pseudo) EXPECT_NEAR(draws[pseudo], 300, 70);
  for (int labelled = 0; labelled < 5; ++labelled)
    EXPECT_THAT(std::ranges::count(phtrans::epoch_samples(12, 5, 0, 1, 0), labelled),
                testing::AnyOf(2, 3));
}

TEST(PhtransAugmentation, DrawsItsTransformsAtTheirRates) {
  const kernels::WarpParams params = phtrans::TrainingConfig(phtrans_settings("phtrans-fine")).warp;
  constexpr int kDraws = 20'000;
  std::array<double, 5> shares{};  // elastic, turned, turned past a right angle, shrunk, enlarged
  for (int step = 0; step < kDraws; ++step) {
    const auto warp = kernels::Warp::draw(params, {1, step, 0, kernels::Use::warp});
    const auto& [z, y, x] = warp.matrix;
    const float scale = std::hypot(y[1], y[2]);
    ASSERT_TRUE(
        (z == kernels::Point3{1, 0, 0} && y[1] == x[2] && y[2] == -x[1] && warp.mirror_axes == 0));
    ASSERT_TRUE(scale > 0.849 && scale < 1.251 && warp.strength < 200 && warp.smoothness >= 9 &&
                warp.smoothness < 13);
    for (size_t i = 0;
         const bool holds : {warp.elastic, y[2] != 0, y[1] < 0, scale > 1.00001, scale < 0.99999})
      shares[i++] += holds / double(kDraws);
  }
  EXPECT_THAT(shares,
              testing::Pointwise(testing::DoubleNear(0.01), std::array{0.2, 0.2, 0.1, 0.1, 0.1}));
}

TEST(PhtransBoxes, AreWidenedAsUpstreamWidensThem) {
  const Geometry grid{.size = {10, 100, 50}, .spacing = {8, 3, 1}};
  std::vector<int16_t> labels(50'000);
  labels[flatten({1, 79, 44}, grid.size)] = labels[flatten({4, 70, 40}, grid.size)] = 3;
  const phtrans::Box trained = phtrans::box_around_labels(labels, grid, 20);
  EXPECT_THAT(trained.first, ElementsAre(0, 64, 20));
  EXPECT_THAT(trained.size, ElementsAre(7, 22, 30));

  std::vector<uint8_t> mask(512);
  EXPECT_TRUE(phtrans::box_around_mask(mask, {8, 8, 8}, grid, 20).empty());
  mask[flatten({4, 3, 0}, {8, 8, 8})] = 1;
  const phtrans::Box predicted = phtrans::box_around_mask(mask, {8, 8, 8}, grid, 20);
  EXPECT_THAT(predicted.first, ElementsAre(2, 30, 0));
  EXPECT_THAT(predicted.size, ElementsAre(6, 26, 26));
}

}  // namespace
}  // namespace ingot::test
