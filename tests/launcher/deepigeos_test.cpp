// The pnet and rnet recipes, through the program.
#include "models/model_file.h"
#include "tests/launcher/commands.h"
#include "tests/support/oracle.h"

namespace ingot::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kScan = "data/imagesTr/phantom_00_0000.nii.gz";

class DeepIgeos : public Commands {
 protected:
  // A small R-Net, `r`, that is trained far enough to heed its clicks.
  void copy_trained_rnet() const {
    fs::copy(test_files() / "format-1/rnet", folder_ / "r", fs::copy_options::recursive);
  }

  void write_brats(const std::string& place, int cases) const {
    for (int index = 0; index < cases; ++index) {
      Phantom phantom = make_phantom(index, 10);
      std::ranges::replace(phantom.labels, 1, 4);
      const std::string name = fmt::format("BraTS_{}", index);
      fs::create_directories(folder_ / place / name);
      const std::string stem = folder_ / place / name / name;
      write_image(stem + "_flair.nii.gz", phantom.header, phantom.image);
      write_image(stem + "_t1.nii.gz", phantom.header, std::vector<float>(phantom.image.size(), 3));
      write_mask(stem + "_seg.nii.gz", phantom.header, phantom.labels);
    }
  }

  std::vector<float> predicted(const std::string& flags) const {
    succeeds(fmt::format("predict r {} --out masks --overwrite {}", kScan, flags));
    return read_volume(folder_ / "masks/phantom_00.nii.gz").voxels;
  }
};

std::string upstream_config(const std::string& name, int inputs, const std::string& more) {
  return fmt::format(R"({{
    "exp": {{"name": "{}", "gpu_ids": [0, 1], "exp_dir": "experiments/", "max_to_keep_ckpt": 5,
             "save_val_pred": true {}}},
    "data": {{"data_dir": "./dataset/", "batch_size": 2, "num_workers": 8}},
    "model": {{"c_in": {}, "c_blk": 8, "n_classes": 2, "init_init_weights": true}},
    "trainer": {{"num_epochs": 3, "loss": "cross_entropy", "optimizer": "sgd", "learning_rate": 0.004,
                 "momentum": 0.99, "weight_decay": 0.0005, "lr_scheduler": "steplr", "step_size": 2, "gamma": 0.25}},
    "logger": {{"splits": ["train", "valid"], "metrics": ["loss", "iou", "dsc", "assd"]}}}})",
                     name, more, inputs);
}

TEST_F(DeepIgeos, UpstreamsFilesTrainBothNetworksOnBratsFolders) {
  write_brats("dataset/train", 5);
  write_brats("dataset/test", 2);
  folder_.write("pnet.json", upstream_config("first", 1, ""));
  folder_.write("rnet.json", upstream_config("second", 4, R"(, "pnet_exp_name": "first")"));
  fails(2, "train -c rnet.json --devices cpu", {"P-Net is missing", "\"first\"", "--pnet"});
  fails(2, "train rnet -c pnet.json --devices cpu", {"pnet.json", "rnet"});
  succeeds("train pnet -c pnet.json --devices cpu --out experiments/elsewhere");
  succeeds("train rnet.json --devices cpu");

  std::vector<std::pair<int, float>> rates;
  for (const Json& record : log_of("experiments/second"))
    rates.emplace_back(record["step"], record["learning_rate"]);
  EXPECT_THAT(rates, ElementsAre(std::pair{2, 0.004F}, std::pair{4, 0.004F}, std::pair{6, 0.001F}));
  EXPECT_THAT(names_in("experiments/second/val_preds/epoch_002"),
              ElementsAre(HasSubstr("_pnet_pred.nii.gz"), HasSubstr("_rnet_pred.nii.gz")));
  EXPECT_EQ(read_model(folder_ / "experiments/second/model.safetensors")
                .weights.at("block1.0.weight")
                .shape(),
            (Shape{8, 4, 3, 3, 3}));

  fs::remove_all(folder_ / "experiments/elsewhere");
  succeeds("predict experiments/second dataset/test dataset/train/BraTS_4 --out masks");
  EXPECT_THAT(masks_in("masks"),
              ElementsAre("BraTS_0_flair.nii.gz", "BraTS_1_flair.nii.gz", "BraTS_4_flair.nii.gz"));
  fs::copy(folder_ / kScan, folder_ / "dataset/test/loose.nii.gz");
  EXPECT_THAT(succeeds("predict experiments/second dataset/test --out loose").err,
              mentions({"skipping", "BraTS_0", "loose.nii.gz"}));
  folder_.write("clicks/BraTS_4.csv", "i,j,k,label\n1,1,1,fg");
  const std::string clicked =
      "predict experiments/second dataset/train/BraTS_4 --out clicked --overwrite --clicks clicks";
  EXPECT_THAT(succeeds(clicked).err, HasSubstr("1 foreground and 0 background"));
  fs::rename(folder_ / "clicks/BraTS_4.csv", folder_ / "clicks/BraTS_4.xlsx");
  fails(2, clicked, {"BraTS_4.xlsx", "not a JSON or CSV"});

  std::string longer = file("rnet.json");
  folder_.write("rnet.json", longer.replace(longer.find("epochs\": 3"), 10, "epochs\": 5"));
  succeeds("train rnet.json --devices cpu --resume");
  EXPECT_FLOAT_EQ(log_of("experiments/second").back()["learning_rate"], 0.00025);
  fails(2, "check pnet --data dataset --set data.channel=T1",
        {"5 problems", "BraTS_3_t1.nii.gz", "is constant"});
}

TEST_F(DeepIgeos, TheModelIsTheBestEpochsEvenAcrossAResumption) {
  const std::string run =
      "train pnet --data data --out p --set network.width=4 --set schedule.curve=constant "
      "--set optimizer.learning_rate=0.3 --resume --set epochs=";
  succeeds(run + "5");
  succeeds(run + "9");
  std::vector<Json> log = log_of("p");
  const Json best =
      std::ranges::min(log, {}, [](const Json& r) { return r["validation_loss"].get<double>(); });
  ASSERT_LE(best["step"], 20);  // or the test shows nothing
  const ModelFile model = read_model(folder_ / "p/model.safetensors");
  EXPECT_EQ(model.description["best"]["step"], best["step"]);

  succeeds(fmt::format(
      "train pnet --data data --out short --set network.width=4 --set schedule.curve=constant "
      "--set optimizer.learning_rate=0.3 --steps {}",
      best["step"].dump()));
  EXPECT_TRUE(read_model(folder_ / "short/last.safetensors").weights == model.weights);
}

TEST_F(DeepIgeos, AStoredRnetScoresAsItDidAndResumes) {
  copy_trained_rnet();
  const std::string data = test_files() / "format-1/data";
  const Json scores = json_of("evaluate r --devices cpu --split all --data " + data);
  EXPECT_NEAR(scores["dice"], 0.9088, 2e-3);
  EXPECT_NEAR(scores["pnet_dice"], 0.0023, 2e-3);
  EXPECT_THAT(succeeds("train rnet --out r --resume --steps 302 --data " + data).err,
              HasSubstr("resuming from step 300"));
}

TEST_F(DeepIgeos, ClicksInEachFormatGiveOneMaskOnTheSourcesGrid) {
  copy_trained_rnet();
  const std::vector<float> none = predicted("");
  folder_.write("none.csv", "i,j,k,label\n");
  EXPECT_EQ(predicted("--clicks none.csv"), none);

  folder_.write(
      "voxel.json",
      R"({"coordinates": "voxel", "foreground": [[2, 3, 4]], "background": [[6, 5, 5]]})");
  const std::vector<float> clicked = predicted("--clicks voxel.json");
  EXPECT_NE(clicked, none);
  const Geometry source = read_volume(folder_ / kScan).geometry();
  EXPECT_LT(displacement(read_volume(folder_ / "masks/phantom_00.nii.gz").geometry(), source),
            1e-6);
  folder_.write("lists/phantom_00.csv", fmt::format("l;p;s;label\n{};fg\n{};bg\n",
                                                    fmt::join(source.to_world({4, 3, 2}), ";"),
                                                    fmt::join(source.to_world({5, 5, 6}), ";")));
  EXPECT_EQ(predicted("--clicks lists"), clicked);

  folder_.write("far.csv", "i,j,k,label\n2,3,400,fg\n");
  const std::string predict = fmt::format("predict r {} --out more ", kScan);
  fails(2, predict + "--clicks far.csv", {"far.csv, line 2", "outside the volume"});
  fails(2, predict + "--clicks absent.json", {"absent.json", "does not exist"});
  fails(2, "predict r data/imagesTs --out more --clicks voxel.json", {"one scan", "folder"});
  EXPECT_THAT(names_in("more"), ElementsAre());
}

TEST_F(DeepIgeos, OnlyAPnetProposesAndOnlyAnRnetTakesClicks) {
  copy_trained_rnet();
  const std::string rnet = "train rnet --data data --out new --steps 1";
  fails(2, rnet, {"no P-Net is given", "--pnet"});
  fails(2, rnet + " --pnet absent", {"P-Net is missing", "absent"});
  fails(2, rnet + " --pnet r", {"is not a model of pnet"});
  succeeds("train pnet --data data --out p --steps 1 --set plan.spacing=2");
  fails(2, rnet + " --pnet p --set plan.spacing=1", {"plan.spacing", "as for its P-Net"});
  fails(2, "train pnet --data data --out p --resume --set epochs=9", {"--steps auto"});
  fails(2, "train pnet --data data --out new --pnet p", {"--pnet: is only for rnet"});
  folder_.write("clicks.csv", "i,j,k,label\n");
  fails(2, fmt::format("predict p {} --out masks --clicks clicks.csv", kScan),
        {"--clicks: is only for rnet"});
}

TEST_F(DeepIgeos, EmptyMasksTrainAndAreCounted) {
  for (const auto& entry : fs::directory_iterator(folder_ / "data/labelsTr")) {
    const Volume mask = read_volume(entry);
    write_mask(entry, mask.header, std::vector<uint16_t>(mask.voxels.size()), true);
  }
  const std::string common = " --data data --steps 4 --set network.width=4";
  EXPECT_THAT(succeeds("train pnet --out p" + common).err, HasSubstr("empty mask"));
  succeeds("train rnet --out r --pnet p" + common);
  const Json record = log_of("r").back();
  EXPECT_TRUE(record["validation_loss"].is_number() && record["validation_dice"].is_null());
  EXPECT_EQ(record["training_dice/undefined_cases"], 4);
  EXPECT_EQ(json_of("evaluate r --data data --split all")["undefined_cases"]["dice"], 5);
}

TEST_F(DeepIgeos, AModelKeepsItsChannelWhereverThatIsStored) {
  fs::copy(folder_ / "data", folder_ / "two", fs::copy_options::recursive);
  for (const auto& entry : fs::directory_iterator(folder_ / "data/imagesTr")) {
    const Volume scan = read_volume(entry);
    std::string first = folder_ / "two/imagesTr" / entry.path().filename();
    fs::remove(first);
    write_image(first, scan.header, std::vector<float>(scan.voxels.size(), 1));
    write_image(first.replace(first.rfind("_0000"), 5, "_0001"), scan.header, scan.voxels);
  }
  folder_.write("two/dataset.json",
                R"({"channel_names": ["T1", "T2w"], "labels": {"background": 0, "a": 1, "b": 2}})");
  fails(2, "check pnet --data two", {"data.channel", "T1, T2w"});
  succeeds("train pnet --data two --out p --steps 2 --set data.channel=1 --set network.width=4");
  EXPECT_EQ(json_of("evaluate p --data two"), json_of("evaluate p --data data"));

  fs::copy(folder_ / kScan, folder_ / "alone.nii.gz");
  succeeds("predict p two/imagesTr alone.nii.gz --out masks");
  EXPECT_EQ(read_volume(folder_ / "masks/alone.nii.gz").voxels,
            read_volume(folder_ / "masks/phantom_00.nii.gz").voxels);
  fails(2, fmt::format("predict p {} --out other", kScan), {"has 1 channel, and needs 2"});
  succeeds("predict p two/imagesTr/phantom_01_0001.nii.gz --out other");
  EXPECT_EQ(file("other/phantom_01.nii.gz"), file("masks/phantom_01.nii.gz"));

  EXPECT_THAT(succeeds("evaluate p --data data").err, HasSubstr("trained on \"T2w\""));
  folder_.write("two/dataset.json",
                R"({"channel_names": ["T2", "T1"], "labels": {"background": 0, "a": 1, "b": 2}})");
  fails(2, "evaluate p --data two", {"is constant"});
  succeeds("evaluate p --data two --set data.channel=1");
}

TEST_F(DeepIgeos, AScanNamedAsAnotherChannelIsRefused) {
  folder_.write("data/dataset.json", R"({"channel_names": ["FLAIR"], "labels": {"a": 1, "b": 2}})");
  succeeds("train pnet --data data --out pnet --steps 1 --set network.width=4");
  succeeds(training("--out unet --steps 1"));
  for (const char* name : {"case_t1.nii.gz", "case-t2f.nii.gz"})
    folder_.write(name, file("data/imagesTs/phantom_05_0000.nii.gz"));
  folder_.write("data/dataset.json", R"({"channel_names": ["T1"], "labels": {"a": 1, "b": 2}})");
  for (const std::string model : {"pnet", "unet"}) {
    const std::string predict = "predict " + model + " --out masks --overwrite ";
    fails(2, predict + "case_t1.nii.gz", {"named as \"t1\"", "data.ignore_channel_mismatch"});
    succeeds(predict + "case_t1.nii.gz --set data.ignore_channel_mismatch=true");
    succeeds(predict + "case-t2f.nii.gz");
    fails(2, "evaluate " + model + " --data data", {"named as \"t1\""});
  }
  fails(2, "check rnet --data data --pnet pnet", {"named as \"t1\""});
}

TEST_F(DeepIgeos, EmptySpaceAroundAScanChangesNoVoxelOfItsMask) {
  const fs::path model = test_files() / "format-1/rnet";
  Phantom scan = make_phantom(2, 16);
  Geometry& grid = scan.header.geometry;
  grid.spacing.fill(read_model(model / "model.safetensors").description.at("spacing"));
  Geometry wider = grid;
  for (int& length : wider.size) length += 9;
  const auto widened = [&](const std::vector<float>& values) {
    std::vector<float> result(volume(wider.size));
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const auto [z, y, x] = unflatten(i, grid.size);
      result[flatten({z + 2, y + 4, x + 7}, wider.size)] = values[i];
    }
    return result;
  };
  write_image(folder_ / "tight.nii", {grid}, scan.image);
  write_image(folder_ / "wide.nii", {wider}, widened(scan.image));
  folder_.write("clicks/tight.json", R"({"coordinates": "voxel", "foreground": [[8, 8, 8]]})");
  folder_.write(
      "clicks/wide.json",
      R"({"coordinates": "voxel", "foreground": [[15, 12, 10], [0, 0, 0]], "background": [[1, 1, 1]]})");
  EXPECT_THAT(
      succeeds("predict " + model.string() + " tight.nii wide.nii --out masks --clicks clicks").err,
      HasSubstr("lies where the scan is empty"));
  const std::vector<float> tight = read_volume(folder_ / "masks/tight.nii").voxels;
  EXPECT_GT(std::ranges::count(tight, 1), 0);
  EXPECT_EQ(read_volume(folder_ / "masks/wide.nii").voxels, widened(tight));
}

TEST_F(DeepIgeos, OnlyUpstreamsOwnFileKeepsItsRotation) {
  folder_.write("upstream.json", R"({"exp": {}, "model": {"c_in": 1, "c_blk": 4}})");
  for (const auto& [recipe, degrees] : {std::pair{"-c upstream.json", 0.3927}, {"pnet", 22.5}}) {
    fs::remove_all(folder_ / "run");
    succeeds(fmt::format("train {} --data data --out run --steps 1 --set network.width=4", recipe));
    const Json settings = read_document(folder_ / "run/config.yaml");
    EXPECT_EQ(settings["augmentation"]["rotation_degrees"], degrees);
    EXPECT_EQ(settings["seed"], 1111);
  }
}

TEST_F(DeepIgeos, APipelineResumesARunThatHasTheEarlierDefaults) {
  succeeds(
      "train pnet --data data --out run --steps 1 --set network.width=4 --seed 0 "
      "--set augmentation.rotation_degrees=0.3927");
  folder_.write("run/.ingot-task.json",
                R"({"state": 0, "pipeline": "tasks.yaml", "fingerprint": "", "origins": "",
                    "found": [], "written": [], "printed": ""})");
  folder_.write("tasks.yaml",
                "- {train: pnet, data: data, out: run, steps: 2, set: {network.width: 4}}");
  EXPECT_THAT(succeeds("run tasks.yaml").err, HasSubstr("resuming from step 1"));
  EXPECT_EQ(read_document(folder_ / "run/config.yaml")["seed"], 0);
}

TEST_F(DeepIgeos, BenchTimesEachStepAndNamesTheScan) {
  EXPECT_GT(json_of("bench pnet --shape 2,1,9,8,7 --steps 1")["step_ms"], 0);
  std::vector<std::string> ops;
  for (const Json& row :
       Json(json_of("bench rnet --shape 1,4,9,8,7 --steps 1 --profile")["kernels"]))
    ops.push_back(row["op"]);
  EXPECT_THAT(ops, Contains("geodesic"));
  fails(2, "bench pnet --shape 1,1,1200,1200,1200", {"too large for the device"});
}

TEST_F(DeepIgeos, BothTrainOnRealTumoursAndTheirMasksOverlayTheScans) {
  INGOT_REAL_DATA_OR_SKIP(data);
  const fs::path tumours = data / "brain_tumour";
  const std::string common = fmt::format(" --data {} --devices cpu --steps 2", tumours.string());
  succeeds(fmt::format("train -c {} --out p --set plan.spacing=5{}",
                       (data / "configs/config_pnet.json").string(), common));
  succeeds(
      fmt::format("train -c {} --out r{}", (data / "configs/config_rnet.json").string(), common));
  const fs::path scan = tumours / "imagesTr/TCGA-FG-6692.nii.gz";
  succeeds("predict r --out masks " + scan.string());
  const Volume mask = read_volume(folder_ / "masks" / scan.filename());
  EXPECT_EQ(mask.geometry().text(), read_volume(scan).geometry().text());
}

}  // namespace
}  // namespace ingot::test
