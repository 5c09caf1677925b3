// Data and predictions that are larger than their budgets, and the cache that then holds the data.
#include "models/model_file.h"
#include "tests/launcher/commands.h"
#include "tests/support/faces.h"
#include "tests/support/targets.h"

namespace ingot::test {
namespace {

class Budgets : public Commands {
 protected:
  NamedTensors weights_of(const std::string& run) const {
    return read_model(folder_ / run / "last.safetensors").weights;
  }

  void expect_same_run(const std::string& line, const std::string& gigabytes,
                       const Process::Options& options = {}) const {
    for (const char* run : {"held", "mapped"}) fs::remove_all(folder_ / run);
    EXPECT_THAT(succeeds(line + " --out held", options).err,
                testing::Not(mentions({"for each step"})));
    EXPECT_THAT(succeeds(line + " --out mapped --set run.data_gb=" + gigabytes, options).err,
                mentions({"for each step"}));
    EXPECT_TRUE(weights_of("mapped") == weights_of("held")) << line;
    EXPECT_EQ(log_of("mapped"), log_of("held")) << line;
  }
};

TEST_F(Budgets, AUnetLearnsTheSameBitsFromTheCache) {
  const std::string line =
      training("--set steps_per_epoch=5 --set augmentation.rotation=0.5 --set batch_size=3 ");
  expect_same_run(line + "--steps 12 --set plan.patch=[8,8,8]", "0");
  expect_same_run(line + "--steps 6 --set plan.patch=[4,20,20] --devices cpu,cpu", "0");
}

TEST_F(Budgets, TheEmulatedGpuLearnsTheSameBitsFromTheCache) {
  if (const std::string why = Target{Target::Kind::emulated_gpu, DType::f32}.why_absent();
      !why.empty())
    GTEST_SKIP() << why;
  expect_same_run(training("--steps 4 --set plan.patch=[8,8,8] --devices 0 --deterministic --set "
                           "plan.features=[4,4] --set validation_batches=1 --set "
                           "prediction.mirror=false --set prediction.window_step=1"),
                  "0", {.emulated_gpus = true});
}

TEST_F(Budgets, DeepIgeosAndStarLearnTheSameBitsWithSomeCasesInTheCache) {
  expect_same_run("train pnet --data data --steps 9 --set network.width=8", "0.00005");
  write_faces(folder_, "faces", 24);
  expect_same_run(
      "train star-tiny --data faces --steps 9 --set network.size=32 --set network.levels=2 --set "
      "batch_size=5 --set metric.between=[0,1] --devices cpu,cpu",
      "0.0001");
}

TEST_F(Budgets, TheCacheSurvivesAKillAndTwoRunsAtOnce) {
  const auto line = [](const std::string& run) {
    return training("--steps 4 --set run.data_gb=0 --out " + run);
  };
  succeeds(line("alone") + " --cache elsewhere");
  const fs::path cases = folder_ / "cache/ingot/cases";
  {
    const Process killed(folder_.path(), words(line("killed")));
    killed.wait_until([&] { return fs::exists(cases) && !fs::is_empty(cases); });
  }
  const fs::path left = folder_.write(cases / ".ingot-partial-old/half", "half").parent_path();
  fs::last_write_time(left, fs::file_time_type::clock::now() - std::chrono::hours(25));

  Process first(folder_.path(), words(line("first")));
  succeeds(line("second"));
  EXPECT_EQ(first.finish().status, 0);
  for (const char* run : {"first", "second"}) EXPECT_TRUE(weights_of(run) == weights_of("alone"));
  EXPECT_FALSE(fs::exists(left));

  succeeds(line("coarser") + " --set plan.spacing=[2,2,2]");
  EXPECT_EQ(visible_entries(cases).size(), 10);
  fails(2, line("uncached") + " --cache data/dataset.json", {"nor in the cache", "--cache"});
}

TEST_F(Budgets, ANeedOverTheBudgetIsStatedAndSlabsChangeNoVoxel) {
  fails(2, training("--out run --set run.memory_gb=0.00001"),
        {"largest case needs", "run.memory_gb"});
  fails(2, training("--out run --set run.memory_gb=0.2"), {"scoring the largest case needs"});
  fails(2, "check pnet --data data --set plan.spacing=0.06 --set run.memory_gb=0.01",
        {"largest case needs"});
  Json description = Json::parse(file("data/dataset.json"));
  for (int value = 3; value < 100; ++value)
    description["labels"][fmt::format("class {}", value)] = value;
  folder_.write("data/dataset.json", description.dump());
  succeeds(
      training("--out run --steps 2 --set plan.patch=[16,8,16] --set prediction.mirror=false"));

  // With this patch, a row of logits takes 17 x 100 x 40 floats, and all of them 10 MiB.
  const Phantom scan = make_phantom(0, 36);
  write_image(folder_ / "scan.nii", scan.header, scan.image);
  const std::string line = "predict run scan.nii --set prediction.window_step=1 ";
  succeeds(line + "--out whole");
  const Outcome refused =
      Process(folder_.path(), words(line + "--out none --set run.memory_gb=0.1")).finish();
  EXPECT_EQ(refused.status, 2);
  const size_t figure = refused.err.find("needs ");
  ASSERT_NE(figure, std::string::npos) << refused.err;
  const double mebibytes = std::stod(refused.err.substr(figure + 6));
  succeeds(line + fmt::format("--out slabs --set run.memory_gb={}", (mebibytes + 1) / 1024));
  EXPECT_EQ(file("slabs/scan.nii"), file("whole/scan.nii"));
}

}  // namespace
}  // namespace ingot::test
