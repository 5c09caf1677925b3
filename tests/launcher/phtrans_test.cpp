// PHTrans through the program, on generated scans that lie in a corner of their volumes.
#include "models/phtrans/predictor.h"
#include "models/recipes.h"
#include "tests/launcher/commands.h"
#include "tests/support/oracle.h"
#include "tests/support/targets.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace {

class PhtransCommands : public Commands {
 protected:
  PhtransCommands() {
    for (int index = 0; index < 4; ++index) write_case(index, "flare", 0);
    folder_.write("small.yaml",
                  "network: {size: [16, 16, 16], window: [2, 2, 2], features: 8, strides: [[2, 2, "
                  "2], [2, 2, 2]], "
                  "convolution_only_stages: 1, heads: [2, 2]}\ndata: {classes: 3, margin_mm: "
                  "3}\nsamples_per_epoch: 8\n"
                  "optimizer: {learning_rate: 0.01}\n");
  }

  // Stored with those axes reversed.
  void write_case(int index, const std::string& folder, unsigned flips) const {
    const Phantom phantom = make_phantom(index, 16);
    const Index3 own = phantom.header.geometry.size;
    Geometry grid = phantom.header.geometry;
    grid.size = {28, 30, 32};
    std::vector<float> image(volume(grid.size));
    std::vector<uint16_t> labels(image.size());
    for (int64_t i = 0; i < volume(own); ++i) {
      Index3 at = unflatten(i, own);
      at[1] += 2 * index;
      const int64_t to = flatten(mirrored(at, grid.size, flips), grid.size);
      image[to] = phantom.image[i], labels[to] = phantom.labels[i];
    }
    for (int a = 0; a < 3; ++a) {
      for (double& part : grid.axes[a]) part *= (flips >> a & 1U) != 0 ? -1 : 1;
    }
    for (const char* part : {"images", "labels"}) make_folder(folder_ / folder / part);
    write_image(folder_ / folder / fmt::format("images/Case_{}_0000.nii.gz", index), {grid}, image);
    write_mask(folder_ / folder / fmt::format("labels/Case_{}.nii.gz", index), {grid}, labels);
  }

  static std::string coarse(const std::string& more) {
    return "train phtrans-coarse -c small.yaml " + more;
  }
  static std::string fine(const std::string& more) {
    return "train phtrans-fine -c small.yaml " + more;
  }
  std::vector<double> moments_of(const std::string& run) const {
    std::vector<double> all;
    for (const auto& [name, tensor] :
         under_prefix(read_model(folder_ / run / "last.safetensors").training_tensors,
                      "optimizer.first_moment."))
      std::ranges::copy(as_doubles(tensor), std::back_inserter(all));
    return all;
  }
};

TEST_F(PhtransCommands, TwoStagesLabelAScanHoweverItIsStored) {
  succeeds(coarse("--data flare --out coarse --steps 150"));
  EXPECT_THAT(succeeds(fine("--data flare --out fine --steps 250")).err,
              mentions({"--coarse RUN", "goes whole to the fine stage"}));
  EXPECT_THAT(succeeds("predict fine flare/images --out whole").err,
              mentions({"carries no coarse model"}));
  succeeds(fine("--data flare --out fine --resume --coarse coarse"));
  fs::remove_all(folder_ / "coarse");
  succeeds(fine("--data flare --out fine --resume"));

  write_case(5, "new", 0);
  const Json scores = json_of("evaluate fine --data new");
  EXPECT_GT(scores.at("dice"), 0.8);
  EXPECT_GT(scores.at("nsd"), 0.9);
  EXPECT_LT(scores.at("hd95"), 3);
  EXPECT_EQ(scores.at("cropped_by"), "the coarse model");
  EXPECT_GT(log_of("fine").back().at("training_dice"), 0.7);

  succeeds("predict fine new/images --out plain");
  const Volume plain = read_volume(folder_ / "plain/Case_5.nii.gz");
  for (const unsigned flips : {1U, 6U}) {
    const std::string name = fmt::format("flipped{}", flips);
    write_case(5, name, flips);
    succeeds(fmt::format("predict fine {0}/images --out {0}/masks", name));
    const Volume mask = read_volume(folder_ / name / "masks/Case_5.nii.gz");
    EXPECT_EQ(mask.geometry().text(),
              read_volume(folder_ / name / "labels/Case_5.nii.gz").geometry().text());
    const Index3& size = plain.geometry().size;
    for (int64_t i = 0; i < volume(size); ++i)
      ASSERT_EQ(mask.voxels[flatten(mirrored(unflatten(i, size), size, flips), size)],
                plain.voxels[i]);
  }
}

TEST_F(PhtransCommands, AnEmptyCoarseMaskSendsTheWholeScanAndABadScanStopsNoOther) {
  succeeds(coarse("--data flare --out coarse --steps 1"));
  succeeds(fine("--data flare --out fine --steps 1"));
  ModelFile blind = read_model(folder_ / "coarse/model.safetensors");
  std::ranges::fill(blind.weights.at("seg_outputs.0.proj.weight").values<float>(), 0);
  write_model(folder_ / "blind.safetensors", blind);
  succeeds("predict fine flare/images --out whole");
  folder_.write("flare/images/Case_1_0000.nii.gz", "not a scan");
  fails(2, "predict fine flare/images --out masks --coarse blind.safetensors",
        {"Case_0: the coarse stage finds nothing", "Case_1: failed", "Case_3: wrote",
         "1 of 4 cases failed"});
  EXPECT_THAT(masks_in("masks"),
              testing::ElementsAre("Case_0.nii.gz", "Case_2.nii.gz", "Case_3.nii.gz"));
  EXPECT_TRUE(file("masks/Case_3.nii.gz") == file("whole/Case_3.nii.gz"));
  folder_.write("other.yaml", "coarse: {model: fine}");
  fails(2, "predict fine flare/images --out other -c other.yaml",
        {"is not a model of phtrans-coarse"});
  fails(2, "predict coarse flare/images --out other --coarse coarse", {"is only for phtrans-fine"});
}

TEST_F(PhtransCommands, AStudentLearnsFromATeachersMasksWhereverItsSamplesLie) {
  for (int index = 4; index < 8; ++index) write_case(index, "pool", 0);
  succeeds(fine("--data flare --out teacher --steps 2"));
  succeeds("predict teacher pool/images --out pseudo");
  fs::remove(folder_ / "pseudo/Case_7.nii.gz");
  const std::string student = fine(
      "--data flare --set data.pseudo_images=pool/images --set data.pseudo_labels=pseudo "
      "-bs 2 --set fold=1 --set network.dropout=0.1 --set schedule.curve=constant --set "
      "schedule.warmup=0 ");
  EXPECT_THAT(succeeds(student + "--out whole --steps 9").err,
              mentions({"3 labelled, 3 pseudo-labelled, 1 held out", "no mask for Case_7"}));
  EXPECT_TRUE(log_of("whole").back().contains("validation_dice/class 2"));
  EXPECT_THAT(succeeds(student + "--out broken --steps 3 --set run.data_gb=0.00004").err,
              mentions({"4 of the 6 are read for each step"}));
  succeeds(student + "--out broken --steps 9 --resume --set run.data_gb=0");
  EXPECT_TRUE(read_model(folder_ / "broken/model.safetensors").weights ==
              read_model(folder_ / "whole/model.safetensors").weights);
  fs::copy(folder_ / "pool/labels/Case_4.nii.gz", folder_ / "pseudo/Case_4.nii.gz",
           fs::copy_options::overwrite_existing);
  fails(2, student + "--out broken --steps 10 --resume", {"other data"});
  for (int index = 4; index < 7; ++index) {
    const fs::path path = folder_ / fmt::format("pseudo/Case_{}.nii.gz", index);
    const Volume mask = read_volume(path);
    write_mask(path, mask.header, std::vector<uint16_t>(mask.voxels.size(), 1), /*replace=*/true);
  }
  EXPECT_THAT(succeeds(student + "--out binary --steps 1").err,
              mentions({"no pseudo-label has class 2"}));
  fails(2, student + "--out full --set samples_per_epoch=3", {"no room", "samples_per_epoch"});
}

TEST_F(PhtransCommands, BothStagesTrainOnTwoRanksAsTheEmulatedGpuDoes) {
  for (const std::string& stage :
       {coarse("--out coarse "), fine("--out fine --set augmentation.by_slice=false ")})
    EXPECT_THAT(succeeds(stage + "--data flare --steps 10 --devices cpu,cpu").err,
                mentions({"batches of 2", "all 2 ranks hold the same weights"}));
  if (const std::string why = Target{Target::Kind::emulated_gpu, DType::f32}.why_absent();
      !why.empty())
    GTEST_SKIP() << why;
  succeeds(fine("--data flare --out cpu --steps 1 --devices cpu,cpu"));
  succeeds(fine("--data flare --out gpu --steps 1 --devices 0,1 --set run.precision=float32"),
           {.emulated_gpus = true});
  EXPECT_TRUE(close(moments_of("gpu"), moments_of("cpu"), 1e-3));
  succeeds(fine("--data flare --out bf16 --steps 1 -wd -ws 2"), {.emulated_gpus = true});
  EXPECT_TRUE(close(moments_of("bf16"), moments_of("cpu"), 5e-2));
}

TEST_F(PhtransCommands, UpstreamsFileAndFlagsTrainAndPredict) {
  const std::string network =
      "{BASE_NUM_FEATURES: 8, POOL_OP_KERNEL_SIZES: [[2, 2, 2], [2, 2, 2]], WINDOW_SIZE: [2, 2, "
      "2]}";
  folder_.write(
      "all.yaml",
      fmt::format("COARSE_MODEL_PATH: coarse/model.pth\nVAL_OUTPUT_PATH: results\nMODEL: {{COARSE: "
                  "{0}, FINE: {0}}}\nTRAIN: {{EPOCHS: 1}}\nDATASET:\n"
                  "  TRAIN_IMAGE_PATH: flare/images\n  TRAIN_MASK_PATH: flare/labels\n  "
                  "VAL_IMAGE_PATH: other\n"
                  "  COARSE: {{SIZE: [8, 8, 8], NUM_EACH_EPOCH: 4, PROPRECESS_PATH: unused}}\n",
                  network));
  EXPECT_THAT(succeeds("train phtrans-fine --cfg all.yaml --opts DATASET.FINE.SIZE [8,8,16] "
                       "DATASET.FINE.NUM_EACH_EPOCH 6 -bs 2 --tag trial -wm online")
                  .err,
              mentions({"TensorBoard", "batches of 2 at 8x8x16"}));
  const fs::path run = visible_entries(folder_ / "save_pth").at(0);
  EXPECT_THAT(run.filename().string(), testing::MatchesRegex("trial_[0-9]{6}_[0-9]{6}"));
  EXPECT_EQ(log_of(run).back().at("step"), 3);
  EXPECT_TRUE(read_model(run / "model.safetensors")
                  .weights.contains("down_layers.2.swin_blocks.1.attn_mask"));

  succeeds("train phtrans-coarse --cfg all.yaml --out coarse");
  succeeds("train phtrans-coarse --cfg all.yaml --out coarse --resume --opts TRAIN.EPOCHS 2");
  EXPECT_THAT(succeeds("predict --cfg all.yaml -dp flare/images -smp " + run.string()).err,
              mentions({"coarse model: ", "results/Case_3.nii.gz"}));
  succeeds(
      "predict flare/images/Case_0_0000.nii.gz -op one --opts VAL.IS_POST_PROCESS False "
      "FINE_MODEL_PATH " +
      run.string());
  EXPECT_THAT(masks_in("one"), testing::ElementsAre("Case_0.nii.gz"));
  fails(2, "predict --cfg all.yaml", {"MODEL"});
  fails(2, "predict coarse flare/images -op x --opts DATASET.FINE.SIZE [8,8,8]",
        {"fixed by training"});
  fails(2, "train all.yaml", {"phtrans-fine", "--cfg"});
  fails(2, "train phtrans-fine --cfg all.yaml --opts SEED", {"SEED has no value"});
  fails(2, training("--out x -bs 2"), {"--batch-size", "unet-tiny"});
}

TEST_F(PhtransCommands, BadSizesAndDataAreRefusedTogether) {
  fails(2, "train phtrans-fine --data flare --out run --set network.size=[90,200,192]",
        {"network.size", "[48, 64, 64]", "The nearest are [48, 192, 192] and [96, 256, 192]"});
  fails(2, "check phtrans-fine --data flare --set network.heads=[3,4,4]",
        {"64 channels", "3 heads"});
  fails(2, "check phtrans-fine --data flare --set network.size=[512,512,512]",
        {"The nearest is [480, 512, 512]"});
  fails(2, "check phtrans-fine --data flare --set network.size=[480,512,512] -bs 64",
        {"batch_per_device"});
  fails(2, "check phtrans-fine --data .", {"both have labelled scans"});
  fails(2, "check phtrans-fine --data flare/images", {"images/ and labels/", "data.labels"});
  fails(2, "check phtrans-fine --data flare --set data.labels=data/labelsTr",
        {"labels of its own"});
  EXPECT_EQ(json_of("check phtrans-fine --data data")["plan"]["labels"]["lesion"], 2);
  fs::remove(folder_ / "flare/labels/Case_0.nii.gz");
  folder_.write("flare/images/Case_1_0000.nii.gz", "not a scan");
  for (const std::string& command : {fine("--out run "), std::string("check phtrans-coarse ")})
    fails(2, command + "--data flare --set data.classes=2",
          {"4 problems", "Case_0_0000.nii.gz: has no label", "Case_1_0000",
           "not declared labels: 2"});
}

TEST_F(PhtransCommands, TrainingStartsFromAModelWithNewHeadsForOtherClasses) {
  succeeds(fine("--data flare --out first --steps 2"));
  succeeds(fine(
      "--data flare --out tuned --steps 1 --seed 1 --pretrained first --set data.classes=4 --set "
      "optimizer.learning_rate=0 --set schedule.final_rate=0 --set schedule.warmup_rate=0"));
  const NamedTensors first = read_model(folder_ / "first/model.safetensors").weights;
  for (const auto& [name, tensor] : read_model(folder_ / "tuned/model.safetensors").weights)
    EXPECT_EQ(tensor == first.at(name), !name.starts_with("seg_outputs.")) << name;
}

TEST_F(PhtransCommands, OnlyClassesThatAreOnePieceInTheLabelsAreFiltered) {
  const fs::path path = folder_ / "flare/labels/Case_1.nii.gz";
  const Volume mask = read_volume(path);
  std::vector<uint16_t> labels(mask.voxels.begin(), mask.voxels.end());
  std::ranges::fill(std::span(labels).last(8), 2);  // a second lesion, far from the organ
  write_mask(path, mask.header, labels, true);
  const auto shares_of = [&](const std::string& line) {
    fs::remove_all(folder_ / "run");
    succeeds(line);
    const ModelFile model = read_model(folder_ / "run/model.safetensors");
    return phtrans::component_shares(read_description<phtrans::Description>(model),
                                     stored_settings(model.settings, "run"));
  };
  EXPECT_THAT(shares_of(fine("--data flare --out run --steps 1")), testing::ElementsAre(1, 1, 0));
  const double share = 8.0 / double(std::ranges::count_if(mask.voxels, std::identity()));
  EXPECT_NEAR(shares_of(coarse("--data flare --out run --steps 1")).at(1), share / 2, 1e-3);

  // The box needs the lesion only if its margin does not reach that far.
  const auto locating_share = [&](const std::string& margin) {
    shares_of(coarse("--data flare --out run --steps 1 --set data.margin_mm=" + margin));
    return read_model(folder_ / "run/model.safetensors").description["locating_share"];
  };
  EXPECT_LE(locating_share("0"), share / 2);
  EXPECT_EQ(locating_share("1000"), 0.1);
}

TEST_F(PhtransCommands, ADatasetJsonFurtherDownIsRead) {
  folder_.write("flare/dataset.json", R"({"channel_names": ["CT"], "labels": {"a": 1, "b": 2}})");
  make_folder(folder_ / "top");
  fs::rename(folder_ / "flare", folder_ / "top/flare");
  EXPECT_EQ(json_of("check phtrans-fine -c small.yaml --data top")["plan"]["labels"]["b"], 2);
}

TEST_F(PhtransCommands, BenchTimesAStep) {
  const Json result = json_of("bench phtrans-fine -c small.yaml --shape 2,1,8,16,8 --steps 1");
  EXPECT_EQ(result.at("classes"), 3);
  EXPECT_GT(result.at("loss"), 0);
}

TEST_F(PhtransCommands, ARunOfFormatOnePredictsAndResumes) {
  const fs::path stored = test_files() / "format-1";
  fs::copy(stored / "phtrans", folder_ / "old");
  const std::string data = " --data " + (stored / "data").string();
  const Json scores = json_of("evaluate old" + data);
  EXPECT_NEAR(scores.at("dice"), 0.8926, 5e-3);
  EXPECT_EQ(scores.at("cropped_by"), "the coarse model");
  EXPECT_THAT(succeeds("train phtrans-fine --out old --resume --steps 152" + data).err,
              mentions({"resuming from step 150"}));
}

}  // namespace
}  // namespace ingot::test
