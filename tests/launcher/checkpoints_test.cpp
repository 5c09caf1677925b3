#include <csignal>
#include <random>

#include "io/tensors/safetensors.h"
#include "models/model_file.h"
#include "tests/launcher/commands.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;

class Checkpoints : public Commands {
 protected:
  auto has_logged(const std::string& run, int step) const {
    return [=, this] {
      return file(run + "/metrics.jsonl").find(fmt::format("\"step\":{},", step)) !=
             std::string::npos;
    };
  }
  void expect_same_run(const std::string& a, const std::string& b) const {
    for (const char* name : {"/model.safetensors", "/last.safetensors"})
      EXPECT_TRUE(file(a + name) == file(b + name)) << name;
    EXPECT_EQ(log_of(a), log_of(b));
    EXPECT_EQ(names_in(a), names_in(b));
  }
};

TEST_F(Checkpoints, ARunKilledAtRandomMomentsEndsWithTheSameBits) {
  const std::string line = training(
      "--steps 200 --set run.checkpoint_seconds=0.02 --set run.log_every=7 --resume --out ");
  EXPECT_THAT(succeeds(line + "unbroken").err, HasSubstr("starts from step 0"));
  std::mt19937 random(10);
  for (const int step : {0, 0, 7, 35, 50, 98, 147, 196}) {
    const Process run(folder_.path(), words(line + "killed"));
    if (step > 0) run.wait_until(has_logged("killed", step));
    usleep(random() % 40'000);
  }
  EXPECT_THAT(succeeds(line + "killed").err, testing::Not(HasSubstr("step 0")));
  expect_same_run("killed", "unbroken");
}

TEST_F(Checkpoints, ASignalSavesAndResumingNeedsNoFlagsAgain) {
  const std::string flags = " --steps 400 --seed 3 --set run.checkpoint_seconds=1000";
  succeeds(training("--out unbroken" + flags));
  for (const auto& [signal, step] : {std::pair{SIGINT, 10}, {SIGTERM, 150}, {SIGHUP, 250}}) {
    Process run(folder_.path(), words(training("--out stopped --resume" + flags)));
    run.wait_until(has_logged("stopped", step));
    run.signal(signal);
    run.signal(signal);
    const Outcome outcome = run.finish();
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr("--resume"));
    EXPECT_GE(read_model(folder_ / "stopped/last.safetensors")
                  .training_tensors.at("optimizer.counters")
                  .values<int64_t>()[0],
              step);
  }
  fails(2, "predict stopped data/imagesTs --out masks", {"has not finished"});
  succeeds("predict stopped/last.safetensors data/imagesTs --out masks");
  succeeds(training("--out stopped --resume"));
  expect_same_run("stopped", "unbroken");
}

TEST_F(Checkpoints, TheThreadCountChangesNoBit) {
  for (const char* threads : {"1", "5"}) {
    succeeds(training(fmt::format(
        "--steps 12 --set plan.patch=[24,24,24] --set run.threads={0} --out on{0}", threads)));
  }
  EXPECT_TRUE(read_model(folder_ / "on1/model.safetensors").weights ==
              read_model(folder_ / "on5/model.safetensors").weights);
  EXPECT_EQ(log_of("on1"), log_of("on5"));
}

TEST_F(Checkpoints, AFullDiskLeavesTheLastOneWhole) {
  succeeds(training("--out run --steps 2"));
  const std::string before = file("run/last.safetensors");
  const auto names = names_in("run");
  const Outcome outcome =
      Process(folder_.path(), words(training("--out run --steps 4 --resume")), {before.size() / 2})
          .finish();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("cannot write run/last.safetensors"));
  EXPECT_TRUE(file("run/last.safetensors") == before);
  EXPECT_EQ(names_in("run"), names);
  EXPECT_THAT(succeeds("evaluate run --data data").err, HasSubstr("still that of step 2"));
  EXPECT_THAT(succeeds(training("--out run --steps 4 --resume")).err,
              HasSubstr("resuming from step 2"));
}

TEST_F(Checkpoints, AFinishedRunIsExtendedOnlyOnRequest) {
  succeeds(training("--out run --steps 4"));
  const std::string model = file("run/model.safetensors");
  fails(2, training("--out run --steps 4"), {"not empty", "--resume"});
  fails(2, training("--out run --resume --steps 3"), {"has done 4 steps"});
  fails(2, training("--out run --resume --seed 1"), {"seed from 0 to 1"});
  fails(2, "train unet --data data --out run --resume", {"unet-tiny"});
  write_phantom_dataset(folder_ / "other", 6, 12);
  fails(2, "train unet-tiny --data other --out run --resume", {"other data"});
  EXPECT_THAT(succeeds(training("--out run --resume")).err, HasSubstr("has done all its 4 steps"));
  EXPECT_TRUE(file("run/model.safetensors") == model);

  // 0.003 * (1 - 4 / 8) ^ 0.9
  EXPECT_THAT(succeeds(training("--out run --resume --steps 8")).err,
              mentions({"from 4 to 8", "learning rate is now 0.001608"}));
  fs::remove(folder_ / "run/last.safetensors");
  fails(2, training("--out run --resume"), {"holds results"});
}

TEST_F(Checkpoints, TwoRunsCannotShareAFolder) {
  const Process first(folder_.path(), words(training("--out run --steps 100000")));
  first.wait_until(has_logged("run", 10));
  fails(2, training("--out run --resume"), {"another run"});
}

TEST_F(Checkpoints, ADamagedOneIsNeverAQuietRestart) {
  succeeds(training("--out run --steps 2"));
  const fs::path path = folder_ / "run/last.safetensors";
  const std::string whole = file("run/last.safetensors");
  ModelFile model = read_model(path);
  TensorFile newer = read_safetensors(path);

  folder_.write(path, whole.substr(0, whole.size() - 1));
  fails(2, training("--out run --resume"), {"last.safetensors", "not a whole"});
  folder_.write(path, whole.substr(0, whole.size() - 1) + char(~whole.back()));
  fails(2, training("--out run --resume"), {"last.safetensors", "checksum"});

  model.weights.erase("decoder.seg_layers.0.bias");
  model.weights["decoder.transpconvs.0.bias"] = HostTensor(DType::f32, {9});
  write_model(path, model);
  const std::vector<std::string> listing{"last.safetensors", "decoder.seg_layers.0.bias is missing",
                                         "decoder.transpconvs.0.bias is f32[9]"};
  fails(2, training("--out run --resume"), listing);
  fails(2, "predict run/last.safetensors data/imagesTs --out masks", listing);

  newer.metadata["ingot_format_version"] = "99";
  write_safetensors(path, newer);
  fails(2, training("--out run --resume"), {"version 99", "newer Ingot"});
}

TEST_F(Checkpoints, DivergenceStopsTheRunWithItsCauseAndSavesNoModel) {
  fails(1,
        training("--out run --steps 300 --set optimizer.learning_rate=1e6 --set "
                 "optimizer.weight_decay=1000"),
        {"is skipped", "50 skipped steps in a row", "optimizer.learning_rate"});
  EXPECT_FALSE(fs::exists(folder_ / "run/model.safetensors"));
}

}  // namespace
}  // namespace ingot::test
