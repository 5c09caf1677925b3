// Several ranks through the program: as threads, on emulated GPUs, and as MPI processes.
#include "launcher/ranks.h"

#include <csignal>

#include "launcher/cli/settings.h"
#include "models/model_file.h"
#include "tests/launcher/commands.h"
#include "tests/support/targets.h"
#include "tests/support/tensors.h"
#include "tests/support/training.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;

constexpr Process::Options kMpi{.under_mpirun = true};
constexpr Process::Options kEmulated{.emulated_gpus = true};

class SeveralRanks : public Commands {
 protected:
  // With SGD and no clipping, a checkpoint's momentum after one step is that step's gradient.
  static std::string unet(const std::string& out, int steps) {
    return training(
        fmt::format("--out {} --steps {} --set batch_size=5 --set plan.batch_dice=true --set "
                    "optimizer.method=sgd --set optimizer.clip_norm=0 "
                    "--set optimizer.weight_decay=0 --set schedule.curve=constant --set "
                    "validation_batches=2 --set prediction.mirror=false ",
                    out, steps));
  }
  static std::string deepigeos(const std::string& recipe, const std::string& out, int batch) {
    return fmt::format(
        "train {} --data data --out {} --steps 10 --set network.width=4 --set batch_per_device={} "
        "{} ",
        recipe, out, batch,
        recipe == "rnet"
            ? "--pnet pnet --set clicks.smallest_error=1 --set run.save_validation_masks=true"
            : "");
  }

  static std::vector<double> flat(const NamedTensors& tensors) {
    std::vector<double> all;
    for (const auto& [name, tensor] : tensors)
      std::ranges::copy(as_doubles(tensor), std::back_inserter(all));
    return all;
  }
  ModelFile checkpoint(const std::string& run) const {
    return read_model(folder_ / run / "last.safetensors");
  }
  std::vector<double> weights(const std::string& run) const {
    return flat(checkpoint(run).weights);
  }
  std::vector<double> gradient(const std::string& run) const {
    return flat(under_prefix(checkpoint(run).training_tensors, "optimizer.first_moment."));
  }

  void expect_same_metrics(const std::string& run, const std::string& other) const {
    const Json want = log_of(other).back();
    const Json got = log_of(run).back();
    for (const auto& [key, value] : want.items()) {
      if (value.is_null()) continue;
      EXPECT_NEAR(got.at(key), value, 1e-4) << key;
    }
  }
};

TEST_F(SeveralRanks, AUnetsFirstStepIsOneRanksWithUnevenShares) {
  succeeds(unet("one", 1) + "--devices cpu");
  for (const char* devices : {"cpu,cpu", "cpu,cpu,cpu"}) {
    const std::string messages = succeeds(unet(devices, 1) + "--devices " + devices).err;
    EXPECT_EQ(messages.find("cases:"), messages.rfind("cases:")) << messages;
    EXPECT_TRUE(close(gradient(devices), gradient("one"), 1e-5)) << devices;
    expect_same_metrics(devices, "one");
  }
}

TEST_F(SeveralRanks, TheBucketSizeDoesNotChangeABit) {
  EXPECT_THAT(succeeds(unet("large", 10) + "--devices cpu,cpu,cpu").err,
              HasSubstr("all 3 ranks hold the same weights"));
  succeeds(unet("small", 10) + "--devices cpu,cpu,cpu --set run.bucket_mb=0.01");
  EXPECT_EQ(weights("small"), weights("large"));
}

TEST_F(SeveralRanks, AUnetSendsItsBucketsBeforeBackwardEnds) {
  Arguments arguments;
  arguments.recipe = "unet";
  arguments.device.devices = "cpu,cpu";
  arguments.device.cache = folder_ / "cache";
  arguments.assignments = {"run.bucket_mb=1"};
  const Settings settings = settings_of(arguments);
  on_each_device(arguments.device, settings, nullptr, [&](Runtime& runtime) {
    std::vector<KernelProfile> ops =
        benchmark_of(runtime, settings, {{1, 1, 16, 16, 16}, 2}).step->profile(1);
    while (ops.back().op.find("conv") == std::string::npos) ops.pop_back();
    const auto early = std::ranges::count(ops, "all_reduce_bucket", &KernelProfile::op);
    if (runtime.group.is_first())
      fmt::print("{} buckets are sent before the last convolution\n", early);
    EXPECT_GE(early, 3);
  });
}

TEST_F(SeveralRanks, VolumesOfDifferentSizesTrainAsOneBatch) {
  for (const std::string recipe : {"pnet", "rnet"}) {
    // Four cases in batches of three: the last leaves two ranks with none.
    succeeds(deepigeos(recipe, recipe, 3) + "--devices cpu");
    EXPECT_THAT(succeeds(deepigeos(recipe, recipe + "3", 1) + "--devices cpu,cpu,cpu").err,
                HasSubstr("all 3 ranks hold the same"));
    EXPECT_EQ(weights(recipe + "3"), weights(recipe));
    expect_same_metrics(recipe + "3", recipe);
  }
  EXPECT_EQ(names_in("rnet3/val_preds"), names_in("rnet/val_preds"));
}

TEST_F(SeveralRanks, EachHeldOutCaseCountsOnce) {
  folder_.write(
      "data/splits_final.json",
      R"([{"train": ["phantom_00", "phantom_01"], "val": ["phantom_02", "phantom_03", "phantom_04"]}])");
  const std::string masks = "--set run.save_validation_masks=true --devices ";
  succeeds(deepigeos("pnet", "one", 2) + masks + "cpu");
  succeeds(deepigeos("pnet", "two", 1) + masks + "cpu,cpu");
  EXPECT_EQ(log_of("two").back()["validation_loss"], log_of("one").back()["validation_loss"]);
  const std::string mask = "/val_preds/epoch_000/phantom_03_pred.nii.gz";
  EXPECT_EQ(read_volume(folder_ / ("two" + mask)).voxels,
            read_volume(folder_ / ("one" + mask)).voxels);
}

TEST_F(SeveralRanks, ARunResumesOnAnyNumberOfDevices) {
  const std::string constant = "--set schedule.curve=constant ";
  succeeds(deepigeos("pnet", "unbroken", 1) + constant + "--devices cpu,cpu");
  succeeds(
      "train pnet --data data --out resumed --steps 3 --set network.width=4 --devices cpu,cpu " +
      constant);
  succeeds("train pnet --data data --out resumed --resume --steps 6 --devices cpu");
  EXPECT_THAT(
      succeeds("train pnet --data data --out resumed --resume --steps 10 --devices cpu,cpu,cpu")
          .err,
      HasSubstr("not all 3 ranks train"));
  EXPECT_EQ(weights("resumed"), weights("unbroken"));

  succeeds(training("--out unet --steps 2 --devices cpu"));
  EXPECT_THAT(succeeds(training("--out unet --resume --steps 4 --devices cpu,cpu,cpu")).err,
              mentions({"from step 2", "raised from 2 to 3"}));
  EXPECT_THAT(succeeds(training("--out unet --resume --steps 5 --devices cpu")).err,
              HasSubstr("batches of 3"));
}

TEST_F(SeveralRanks, ASignalSavesOneStepForAll) {
  Process process(folder_.path(), words(unet("run", 100'000) + "--devices cpu,cpu"));
  process.wait_until([&] { return !file("run/metrics.jsonl").empty(); });
  process.signal(SIGTERM);
  const Outcome outcome = process.finish();
  EXPECT_EQ(outcome.status, 1);
  const auto steps =
      checkpoint("run").training_tensors.at("optimizer.counters").values<int64_t>()[0];
  EXPECT_THAT(outcome.err, HasSubstr(fmt::format("interrupted at step {},", steps)));
}

TEST_F(SeveralRanks, DevicesThatCannotServeAreRefusedBeforeTraining) {
  fails(2, training("--out run --devices cpu,0"), {"one kind"});
  fails(2, training("--out run --devices cpu,,cpu"), {"not a device"});
  fails(2, training("--out run --devices 0,1"), {"there is no GPU"});
  fails(2, training("--out run --devices cpu,cpu --set run.transport=nccl"),
        {"run.transport", "a GPU of its own"});
  EXPECT_FALSE(fs::exists(folder_ / "run"));
}

TEST_F(SeveralRanks, EmulatedGpusTrainOverNcclAndOverTheHostAlike) {
  if (!INGOT_HAS_NCCL) GTEST_SKIP() << "this build has no NCCL";
  fails(2, training("--out run --devices 0,3"), {"no GPU 3", "from 0 to 2"}, kEmulated);
  const auto line = [](const std::string& out) {
    return training(
        "--steps 2 --deterministic --set plan.patch=[8,8,8] --set run.precision=float32 --set "
        "prediction.mirror=false --set validation_batches=1 --out " +
        out);
  };
  EXPECT_THAT(succeeds(line("shared --devices 0,0"), kEmulated).err,
              HasSubstr("2 ranks over shared memory"));
  EXPECT_THAT(succeeds(line("nccl --devices 2,0"), kEmulated).err, HasSubstr("2 ranks over NCCL"));
  EXPECT_EQ(weights("nccl"), weights("shared"));
  EXPECT_THAT(
      succeeds(deepigeos("pnet", "pnet", 1) + "--devices all --set plan.spacing=3", kEmulated).err,
      mentions({"3 ranks over NCCL", "hold the same weights"}));
  EXPECT_THAT(
      succeeds("bench unet-tiny --shape 1,1,8,8,8 --steps 2 --set run.transport=nccl", kEmulated)
          .err,
      HasSubstr("1 rank over NCCL"));
}

class Mpi : public SeveralRanks {
 protected:
  void SetUp() override {
    if (!fs::exists(build_folder() / "lib/libingot_mpi.so"))
      GTEST_SKIP() << "this build has no MPI";
  }

  // Sends a signal to the second process, once there is a checkpoint.
  Outcome upset(int signal) const {
    Process run(folder_.path(),
                words("-np 2 ingot " + unet("run", 100'000) +
                      "--set run.checkpoint_seconds=0 --set run.stall_seconds=3"),
                kMpi);
    run.wait_until([&] { return fs::exists(folder_ / "run/last.safetensors"); });
    kill(run.child(1), signal);
    Outcome outcome = run.finish();
    EXPECT_NE(outcome.status, 0);
    EXPECT_FALSE(weights("run").empty());
    return outcome;
  }
};

TEST_F(Mpi, ProcessesTrainAsThreadsDo) {
  succeeds(unet("threads", 10) + "--devices cpu,cpu,cpu");
  const std::string messages =
      succeeds("-np 3 ingot " + unet("processes", 10) + "--set run.bucket_mb=0.01", kMpi).err;
  EXPECT_THAT(messages,
              mentions({"3 ranks over MPI", "all 3 ranks hold the same weights", "report:"}));
  EXPECT_EQ(messages.find("cases:"), messages.rfind("cases:")) << messages;
  EXPECT_EQ(weights("processes"), weights("threads"));
  EXPECT_EQ(names_in("processes"), names_in("threads"));

  for (const std::string recipe : {"pnet", "rnet"}) {
    succeeds(deepigeos(recipe, recipe, 2) + "--devices cpu");
    EXPECT_THAT(succeeds("-np 2 ingot " + deepigeos(recipe, recipe + "2", 1), kMpi).err,
                HasSubstr("all 2 ranks hold the same"));
    EXPECT_EQ(weights(recipe + "2"), weights(recipe));
  }
}

TEST_F(Mpi, EachProcessMayDriveSeveralDevices) {
  succeeds(unet("one", 1) + "--devices cpu");
  EXPECT_THAT(succeeds("-np 2 ingot " + unet("four", 1) + "--devices cpu,cpu", kMpi).err,
              HasSubstr("4 ranks over MPI"));
  EXPECT_TRUE(close(gradient("four"), gradient("one"), 1e-5));
  expect_same_metrics("four", "one");
}

TEST_F(Mpi, ProcessesThatDifferAreRefusedBeforeTraining) {
  write_phantom_dataset(folder_ / "other", 5, 13);
  const auto pair = [](const std::string& first, const std::string& second) {
    return fmt::format("-np 1 ingot train pnet --out run {} : -np 1 ingot train pnet --out run {}",
                       first, second);
  };
  fails(2, pair("--data data", "--data data --seed 4"),
        {"ranks 0 and 1 differ in seed (1111 and 4)"}, kMpi);
  fails(2, pair("--data data", "--data other"), {"differ in the data's checksum"}, kMpi);
  fails(2, pair("--data data", "--data data --devices cpu,cpu"), {"1, 2 devices"}, kMpi);
  fails(2, pair("--data data", "--data absent"), {"error in process 1", "absent"}, kMpi);
  EXPECT_FALSE(fs::exists(folder_ / "run/config.yaml"));
}

TEST_F(Mpi, AKilledProcessEndsTheRunAndLeavesItsCheckpoint) {
  EXPECT_THAT(upset(SIGKILL).err, HasSubstr("signal 9"));
}

TEST_F(Mpi, AFrozenProcessIsNamed) {
  EXPECT_THAT(upset(SIGSTOP).err, HasSubstr("process 1 does not answer"));
}

TEST_F(Mpi, ASignalToOneProcessStopsAllAtOneStep) {
  EXPECT_THAT(upset(SIGTERM).err, HasSubstr("interrupted at step"));
}

}  // namespace
}  // namespace ingot::test
