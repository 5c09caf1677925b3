// The cascade, ensembles of different U-Nets, and the search for the best of them.
#include "models/model_file.h"
#include "tests/launcher/commands.h"
#include "tests/support/oracle.h"

namespace ingot::test {
namespace {

class Ensembles : public Commands {
 protected:
  // The cases are large beside this network's patch, so that nnU-Net plans a cascade for them.
  Ensembles() {
    write_phantom_dataset(folder_ / "large", 3, 24);
    folder_.write("small.yaml", R"(
recipe: unet-tiny
steps: 3
validation_batches: 1
plan: {memory_gb: 0.001, features: [8, 16]}
prediction: {mirror: false, window_step: 1}
)");
  }

  static std::string small(const std::string& more) {
    return "train small.yaml --data large " + more;
  }
  ModelFile model_in(const std::string& run) const {
    return read_model(folder_ / run / "model.safetensors");
  }
  void train_lowres(int fold) const {
    succeeds(
        small(fmt::format("--configuration 3d_lowres --out low/fold_{0} --set fold={0}", fold)));
  }
};

TEST_F(Ensembles, ACascadeTrainsOnHeldOutPredictionsAndCarriesItsOwnFold) {
  fails(2, "check unet --data data --configuration 3d_lowres", {"too small for 3d_lowres"});
  fails(2, small("--out run --configuration 3d_cascade_fullres"),
        {"needs its first stage", "--lowres"});
  train_lowres(0);
  train_lowres(1);
  fails(2, small("--out run --lowres low"), {"none of its folds held out", "remaining folds"});
  train_lowres(2);
  EXPECT_GT(model_in("low/fold_0").description["spacing"][1], 1.5);

  succeeds(small("--out run --lowres low --set fold=1"));
  const ModelFile model = model_in("run");
  EXPECT_EQ(under_prefix(model.weights, "lowres."), model_in("low/fold_1").weights);
  EXPECT_EQ(model.weights.at("encoder.stages.0.0.convs.0.conv.weight").shape()[1], 3);
  // Resumed, and with its patches read from the cache.
  succeeds(
      small("--out again --lowres low --set fold=1 --steps 1 --set run.data_gb=0 --set "
            "schedule.curve=constant"));
  succeeds(small("--out again --steps 3 --resume"));
  succeeds(small("--out whole --lowres low --set fold=1 --set schedule.curve=constant"));
  EXPECT_TRUE(model_in("again").weights == model_in("whole").weights);
  succeeds(small("--out ranks --lowres low --set fold=1 --devices cpu,cpu --cache new"));

  fs::remove_all(folder_ / "low");
  fs::copy(folder_ / "run/model.safetensors", folder_ / "alone.safetensors");
  succeeds("predict alone.safetensors large/imagesTr --out masks");
  const std::string held_out =
      read_document(folder_ / "run/split.json")["val"][0].get<std::string>() + ".nii.gz";
  EXPECT_EQ(read_volume(folder_ / "masks" / held_out).voxels,
            read_volume(folder_ / "run/validation" / held_out).voxels);
  succeeds("export run --out run.onnx");
  EXPECT_TRUE(fs::exists(folder_ / "run.lowres.onnx"));
}

TEST_F(Ensembles, AnEnsembleIsGivenByAFlagOrAFile) {
  succeeds(small("--out a"));
  succeeds(small("--out b --configuration 2d -tr nnUNetTrainerNoMirroring"));
  const auto mask_by = [&](const std::string& model) {
    succeeds("predict " + model +
             " large/imagesTr/phantom_00_0000.nii.gz --out mask.nii.gz --overwrite");
    return read_volume(folder_ / "mask.nii.gz").voxels;
  };
  const std::vector<float> a = mask_by("a"), b = mask_by("b"), both = mask_by("a --with b");
  EXPECT_NE(both, a);
  EXPECT_NE(both, b);
  for (size_t i = 0; i < a.size(); ++i) ASSERT_TRUE(a[i] != b[i] || both[i] == a[i]) << i;
  folder_.write("lists/both.yaml", "Models:\r\n  - ..\\b\r\n  - ../a/model.safetensors\r\n");
  EXPECT_EQ(mask_by("lists/both.yaml"), both);

  folder_.write("typo.json", R"({"models": ["a"], "predictions": {}})");
  fails(2, "predict typo.json large/imagesTr --out x", {"is not a model or an ensemble"});
  fails(2,
        "predict a --with " + (test_files() / "format-1/star").string() + " large/imagesTr --out x",
        {"only U-Nets"});
  succeeds(small("--out other --set fold=1"));
  fails(2, "evaluate a --with other --data large --split val",
        {"other/model.safetensors: trained on"});
  EXPECT_EQ(json_of("evaluate a --with b --data large")["left_out"], 2);
}

TEST_F(Ensembles, ThePipelinePicksTheBestOfWhatSuitsTheData) {
  const std::string run = "run " + (test_files() / "../pipelines/unet-best.yaml").string() +
                          " --set recipe=small.yaml --set out=all --set data=";
  const Outcome plan =
      succeeds(run + "data --dry-run --set folds=[1] --set set={\"plan.memory_gb\":1}");
  EXPECT_THAT(plan.err, mentions({"3d_lowres is left out"}));
  EXPECT_THAT(plan.out, mentions({"1. 2d-1", "2. 3d_fullres-1", "3. best"}));
  fails(2, run + "data --set fold=1", {"\"fold\" is not a setting"});

  succeeds(run + "large --set folds=[0,1,2]");
  const Json search = json_of(
      "evaluate all/2d --with all/3d_fullres --with all/3d_lowres --with all/3d_cascade_fullres "
      "--data large --split val --set metric.find_best=true --out all/again --devices cpu,cpu");
  ASSERT_EQ(search["candidates"].size(), 10);
  EXPECT_EQ(search["cases"].size(), 3);
  for (const Json& candidate : search["candidates"]) {
    EXPECT_LE(candidate["dice"], search["dice"].get<double>() + 1e-3);
    if (candidate["best"] == true) {
      EXPECT_NEAR(candidate["dice"], search["dice"], 1e-3);
    }
  }
  EXPECT_NEAR(search["candidates"][1]["dice"],
              json_of("evaluate all/3d_fullres --data large --split val")["dice"], 1e-3);
  EXPECT_EQ(file("all/again/ensemble.json"), file("all/best/ensemble.json"));

  // The folder is a model, with the post-processing that was chosen.
  fs::rename(folder_ / "all", folder_ / "moved");
  EXPECT_NEAR(
      json_of("evaluate moved/best --data large --split val")["dice"],
      read_document(folder_ /
                    "moved/best/postprocessing.json")["postprocessed"]["foreground_mean"]["Dice"],
      1e-9);
  fs::rename(folder_ / "moved", folder_ / "all");
  EXPECT_THAT(succeeds(run + "large --set folds=[0,1,2]").err,
              mentions({"best: is finished, and skipped"}));
}

}  // namespace
}  // namespace ingot::test
