#include "launcher/selftest.h"

#include "tests/launcher/commands.h"
#include "tests/support/targets.h"

namespace ingot::test {
namespace {

class Selftest : public Commands {
 protected:
  // Timing each plan would only take longer here.
  Outcome on_emulated_gpu(const std::string& flags, const char* fault = nullptr) const {
    return Process(folder_.path(), words("selftest --deterministic " + flags),
                   {.emulated_gpus = true, .variable = fault})
        .finish();
  }
};

TEST_F(Selftest, HasACaseForEveryFamily) {
  for (const Family* family : families()) {
    std::vector<std::string> recipes;
    for (const SelfTestCase& small : family->selftest) recipes.push_back(small.recipe);
    EXPECT_THAT(recipes, testing::IsSupersetOf(family->predictor.names));
  }
}

TEST_F(Selftest, PrintsATableForTheCpuAndStoresNothing) {
  EXPECT_THAT(succeeds("selftest").out,
              mentions({"ingot 0.", "cpu (", "gradient", "monouni", "All checks passed"}));
  EXPECT_FALSE(fs::exists(folder_ / "cache"));
  fails(2, "selftest --set seed=1 --json", {"only the run settings"});
  fails(2, "selftest --devices 0", {"there is no GPU"});
}

TEST_F(Selftest, PassesOnTheEmulatedGpuInBothPrecisions) {
  if (emulated_gpus().count() == 0) GTEST_SKIP() << emulated_gpus().why_none();
  const Outcome outcome = on_emulated_gpu("--json");
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  const Json device = Json::parse(outcome.out).at("devices").at(0);
  EXPECT_THAT(device.at("device"), mentions({"Emulated GPU", "CUDA", "driver", "cuDNN 9.19"}));
  ASSERT_EQ(device.at("checks").size(), 2 * 9);
  EXPECT_EQ(device.at("checks").front().at("precision"), "float32");
  EXPECT_EQ(device.at("checks").back().at("precision"), "bf16");
  EXPECT_GT(device.at("checks").back().at("errors").at("gradient").at("error"), 0);
}

// Window attention has no trial, so its fault shows in the results. A convolution's is passed over,
// which leaves the U-Net's results right.
TEST_F(Selftest, FailsOnAFaultInAKernelAndSaysWhere) {
  if (emulated_gpus().count() == 0) GTEST_SKIP() << emulated_gpus().why_none();
  const Outcome outcome =
      on_emulated_gpu("--set run.precision=bf16", "INGOT_EMULATED_SKIP_SHUFFLES=1");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out,
              testing::ContainsRegex("phtrans-fine +bf16[^\n]*MISMATCH: [^\n]*gradient"));
  EXPECT_THAT(outcome.out, testing::ContainsRegex("unet +bf16[^\n]* ok\n"));
  EXPECT_THAT(outcome.out, mentions({"MISMATCH: the plan hopper", "the mean of channel"}));
  EXPECT_THAT(outcome.err, mentions({"the self-test failed", "--json"}));
}

}  // namespace
}  // namespace ingot::test
