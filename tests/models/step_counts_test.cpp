// What a full-size step launches and moves on an emulated Hopper, which here runs no kernel.
#include "launcher/cli/settings.h"
#include "tests/support/targets.h"
#include "tests/support/training.h"

namespace ingot::test {
namespace {

class StepCounts : public testing::Test {
 protected:
  struct Counts {
    int launches;
    double gigabytes;
  };

  void SetUp() override {
    if (const std::string reason = kCard.why_absent(); !reason.empty()) GTEST_SKIP() << reason;
    emulated_controls() = {.runs_kernels = false};
  }
  void TearDown() override {
    if (!IsSkipped()) emulated_controls() = {};
  }

  static Counts counts_of(const std::string& recipe, const Shape& input) {
    Runtime runtime{kCard.open({}), kCard.dtype};
    const Settings settings = builtin_recipe(recipe);
    const Trainer trainer = benchmark_of(runtime, settings, {input, {}});
    runtime.device->synchronize();
    emulated_controls().operations_run = 0;
    trainer.step->run();
    runtime.device->synchronize();
    Counts counts{emulated_controls().operations_run, 0};
    for (const KernelProfile& op : trainer.step->profile(1)) counts.gigabytes += op.bytes / 1e9;
    fmt::print("{}: {} launches, {:.2f} GB, an arena of {:.2f} GiB\n", recipe, counts.launches,
               counts.gigabytes, double(trainer.step->arena_bytes()) / (1 << 30));
    return counts;
  }

  static constexpr Target kCard{Target::Kind::emulated_gpu, DType::bf16};
};

TEST_F(StepCounts, StarsLaunches) {
  EXPECT_LE(counts_of("star", {32, 3, 256, 256}).launches, 2100);
}

TEST_F(StepCounts, TheUnetsBytes) {
  EXPECT_LE(counts_of("unet", {2, 1, 128, 128, 128}).gigabytes, 27.5);
}

}  // namespace
}  // namespace ingot::test
