// P-Net and R-Net on each target, without the command line.
#include "launcher/cli/settings.h"
#include "launcher/training_loop.h"
#include "tests/support/scratch.h"
#include "tests/support/targets.h"
#include "tests/support/training.h"
#include "tools/phantoms.h"

namespace ingot::test {
namespace {

class DeepIgeosTraining : public OnEveryTarget {
 protected:
  DeepIgeosTraining() { write_phantom_dataset(folder_ / "data", 4, 8); }

  Settings settings(const std::string& recipe, const std::vector<std::string>& assignments) const {
    Arguments arguments;
    arguments.recipe = recipe;
    arguments.assignments = {"network.width=4", "schedule.curve=constant"};
    arguments.assignments.insert(arguments.assignments.end(), assignments.begin(),
                                 assignments.end());
    if (recipe == "rnet") {
      arguments.flags.paths["--pnet"] = folder_ / "pnet";
      arguments.assignments.emplace_back("clicks.smallest_error=1");
    }
    return settings_of(arguments);
  }

  void train(const Settings& given, const std::string& to, const std::string& from = {}) {
    train_on(runtime_, given, folder_, to, from);
  }

  void train_pnet() { train(settings("pnet", {"steps=1", "plan.spacing=2"}), "pnet"); }

  Scratch folder_;
};

TEST_P(DeepIgeosTraining, AResumedRnetNeedsNoPnetFileAndEndsWithTheSameBits) {
  train_pnet();
  const NamedTensors pnet = read_model(folder_ / "pnet").weights;
  const auto lasting = [&](int epochs) {
    return settings("rnet", {fmt::format("epochs={}", epochs), "batch_per_device=2"});
  };
  train(lasting(2), "unbroken");
  train(lasting(1), "half");
  fs::remove(folder_ / "pnet");
  train(lasting(2), "resumed", "half");
  EXPECT_TRUE(contents_of(folder_ / "resumed") == contents_of(folder_ / "unbroken"));
  const NamedTensors weights = read_model(folder_ / "resumed").weights;
  EXPECT_FALSE(read_model(folder_ / "half").weights == weights);
  EXPECT_TRUE(under_prefix(weights, "pnet.") == pnet);
}

// With no learning and nothing random, a step's loss tells which case it took.
TEST_P(DeepIgeosTraining, AnEpochTakesEachCaseOnceInAFreshOrder) {
  Trainer run = trainer_for(
      runtime_,
      settings("pnet",
               {"fold=all", "plan.spacing=3", "optimizer.learning_rate=0", "network.dropout=0",
                "augmentation={scale_range: [1, 1], rotation_degrees: 0, mirror: 0}"}),
      folder_);
  std::vector<std::vector<float>> epochs(3);
  for (int step = 0; step < 12; ++step) {
    run.module().load(step);
    run.module().step({step, 0});
    epochs[step / 4].push_back(run.optimizer.records(step, step + 1)[0].loss);
  }
  EXPECT_FALSE(epochs[0] == epochs[1] && epochs[1] == epochs[2]);
  for (std::vector<float>& losses : epochs) std::ranges::sort(losses);
  EXPECT_EQ(std::ranges::adjacent_find(epochs[0]), epochs[0].end());
  EXPECT_TRUE(epochs[0] == epochs[1] && epochs[1] == epochs[2]);
}

TEST_P(DeepIgeosTraining, ValidationRepeatsItsClicksAndStepsAllocateAndPlanNothing) {
  train_pnet();
  Trainer run = trainer_for(runtime_, settings("rnet", {"optimizer.learning_rate=0"}), folder_);
  const bool emulated = GetParam().kind == Target::Kind::emulated_gpu;
  if (emulated) emulated_controls() = {};
  const Json before = run.end_epoch(1).at("validation_loss");
  for (int step = 0; step < run.plan.steps_per_epoch; ++step) {
    run.module().load(step);
    run.module().step({step, 0});
  }
  EXPECT_EQ(run.end_epoch(run.plan.steps_per_epoch).at("validation_loss"), before);
  if (!emulated) return;
  EXPECT_GT(emulated_controls().direct_launches, 0);
  EXPECT_EQ(emulated_controls().allocations, 0);
  EXPECT_EQ(emulated_controls().plans_built, 0);
}

INGOT_ON_EVERY_TARGET(DeepIgeosTraining);

TEST(DeepIgeosMemory, AVolumeThatDoesNotFitIsNamed) {
  const Target small{Target::Kind::emulated_gpu, DType::bf16};
  if (const std::string reason = small.why_absent(); !reason.empty()) GTEST_SKIP() << reason;
  const Scratch folder;
  write_phantom_dataset(folder / "data", 2, 24);
  const Settings settings = recipe_with("pnet");
  // The first is below the quick bound, and the second only below what the plan really needs.
  for (const auto& [megabytes, cause] : {std::pair{2, "needs over"}, {8, "cannot allocate"}}) {
    emulated_controls().memory_bytes = size_t(megabytes) << 20;
    Runtime runtime{small.open(), small.dtype};
    EXPECT_THAT(refusal([&] { trainer_for(runtime, settings, folder); }),
                mentions({"phantom_0", "too large for the device", cause, "plan.spacing"}));
  }
  emulated_controls() = {};
}

}  // namespace
}  // namespace ingot::test
