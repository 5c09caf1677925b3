// The U-Net's configurations, planners and trainers, and how a run starts, through the program.
#include <sys/stat.h>

#include <set>
#include <thread>

#include "models/model_file.h"
#include "models/unet/family.h"
#include "tests/launcher/commands.h"

namespace ingot::test {
namespace {

class UnetVariants : public Commands {
 protected:
  // Writes the middle slice of each phantom as a picture, or the whole one as a stack.
  void write_pictures(const std::string& name, const std::string& ending,
                      bool stacks = false) const {
    folder_.write(
        name + "/dataset.json",
        R"({"channel_names": {"0": "grey"}, "labels": {"background": 0, "organ": 1, "lesion": 2}})");
    for (const char* part : {"imagesTr", "labelsTr"}) fs::create_directory(folder_ / name / part);
    for (int i = 0; i < 5; ++i) {
      Phantom one = make_phantom(i, 16);
      Index3& size = one.header.geometry.size;
      const int64_t first = stacks ? 0 : flatten({size[0] / 2, 0, 0}, size);
      if (!stacks) size[0] = 1;
      std::vector<uint16_t> grey(volume(size));
      for (size_t v = 0; v < grey.size(); ++v)
        grey[v] = uint16_t(std::abs(one.image[first + v]) + 1);
      write_mask(folder_ / name / fmt::format("imagesTr/p{}_0000{}", i, ending), one.header, grey);
      write_mask(folder_ / name / fmt::format("labelsTr/p{}{}", i, ending), one.header,
                 std::span(one.labels).subspan(first, grey.size()));
    }
  }
  Json plan_of(const std::string& flags) const {
    return json_of("check unet-tiny " + flags)["plan"];
  }
  ModelFile model_in(const std::string& run) const {
    return read_model(folder_ / run / "model.safetensors");
  }
};

TEST_F(UnetVariants, TheTwoDimensionalOneLearnsFromPictures) {
  write_pictures("png", ".png");
  succeeds(
      "train unet-tiny --data png --out run --steps 150 --set batch_size=4 --set "
      "optimizer.learning_rate=0.01");
  EXPECT_EQ(model_in("run").weights.at("decoder.transpconvs.0.weight").shape().size(), 4);
  const Json scores = json_of("evaluate run --data png --split all");
  EXPECT_GT(scores["classes"]["organ"]["dice"], 0.7);

  succeeds("predict run png/imagesTr --out masks");
  EXPECT_THAT(masks_in("masks"),
              testing::ElementsAre("p0.png", "p1.png", "p2.png", "p3.png", "p4.png"));
  EXPECT_FALSE(fs::exists(folder_ / "masks/volumes.csv"));  // pixels have no millilitres
  EXPECT_EQ(json_of("evaluate --masks masks --labels png/labelsTr")["dice"], scores["dice"]);
  write_pictures("tiff", ".TIF");
  succeeds("predict run tiff/imagesTr --out other");
  EXPECT_EQ(read_volume(folder_ / "other/p3.TIF").voxels,
            read_volume(folder_ / "masks/p3.png").voxels);
}

TEST_F(UnetVariants, EachSliceOfAVolumeIsPredictedAlone) {
  succeeds(training("--out run --steps 2 --configuration 2d --set plan.patch=[8,8]"));
  const Phantom scan = make_phantom(7, 12);
  write_image(folder_ / "a.nii.gz", scan.header, scan.image);
  // The slices in reverse order and further apart, which leaves their normalisation as it was.
  VolumeHeader apart = scan.header;
  apart.geometry.spacing[0] *= 1.7;
  const Index3& size = apart.geometry.size;
  const auto reversed = [&](const std::vector<float>& values) {
    std::vector<float> result(values.size());
    for (int64_t i = 0; i < volume(size); ++i)
      result[i] = values[flatten(mirrored(unflatten(i, size), size, 1), size)];
    return result;
  };
  write_image(folder_ / "b.nii.gz", apart, reversed(scan.image));
  succeeds("predict run a.nii.gz b.nii.gz --out masks");
  const std::vector<float> mask = read_volume(folder_ / "masks/a.nii.gz").voxels;
  EXPECT_GT(std::set(mask.begin(), mask.end()).size(), 1);
  EXPECT_EQ(reversed(read_volume(folder_ / "masks/b.nii.gz").voxels), mask);
  fails(2, training("--out other --set plan.patch=[8,8]"), {"plan.patch", "3D"});
}

TEST_F(UnetVariants, AStackHasASpacingOnlyWithItsJson) {
  write_pictures("stacks", ".tif", /*stacks=*/true);
  EXPECT_EQ(plan_of("--data stacks")["in_pixels"], true);
  folder_.write("stacks/imagesTr/p0.json", R"({"spacing": [3, 0.5, 0.5]})");
  fails(2, "check unet-tiny --data stacks", {"only some cases have a spacing", "p1, p2"});
  for (int i = 1; i < 5; ++i)
    folder_.write(fmt::format("stacks/imagesTr/p{}.json", i), file("stacks/imagesTr/p0.json"));
  succeeds("train unet-tiny --data stacks --out run --steps 1");
  EXPECT_EQ(model_in("run").description["spacing"], Json({3.0, 0.5, 0.5}));

  fs::remove(folder_ / "stacks/imagesTr/p4.json");
  fails(2, "predict run stacks/imagesTr --out masks",
        {"p3: wrote", "p4_0000.tif: has no spacing", "NAME.json"});
  fails(2, "predict run stacks/imagesTr/p0_0000.tif --out flat --format png", {"holds one slice"});
}

TEST_F(UnetVariants, AResidualEncoderStartsAsItsSkipConnections) {
  succeeds(
      training("--out run --steps 1 -pl nnUNetPlannerResEncM --set plan.encoder_blocks=[1,2] --set "
               "plan.decoder_convs=3 --set optimizer.learning_rate=0"));
  const NamedTensors weights = model_in("run").weights;
  EXPECT_THAT(weights.at("encoder.stages.1.blocks.1.conv2.norm.weight").values<float>(),
              testing::Each(0));
  EXPECT_THAT(weights.at("encoder.stages.1.blocks.0.skip.1.norm.weight").values<float>(),
              testing::Each(1));
  EXPECT_FALSE(weights.contains("encoder.stages.0.blocks.1.conv1.conv.weight"));
  EXPECT_TRUE(weights.contains("decoder.stages.0.convs.2.conv.weight"));
  succeeds(training("--out more --steps 1 --pretrained run"));
  fails(2, training("--out flat --pretrained run --configuration 2d"), {"another kind of network"});
}

TEST_F(UnetVariants, TrainersAreSettings) {
  succeeds(training("--out run -tr nnUNetTrainer_250epochs_NoMirroring --steps 1"));
  const Json settings = model_in("run").settings;
  EXPECT_EQ(settings["schedule"]["levels"], 250);
  EXPECT_EQ(settings["augmentation"]["mirror_axes"], Json::array());
  EXPECT_EQ(plan_of("--data data -tr nnUNetTrainer_onlyMirror01_1500ep")["steps"], 375'000);
  EXPECT_EQ(unet::settings_of_trainer("nnUNetTrainerCELoss_5epochs"),
            Json({{"loss.dice", 0}, {"steps", 1250}, {"schedule.levels", 5}}));
  for (const char* variant :
       {"", "_1epoch", "NoDA", "DiceLoss", "DiceCELoss_noSmooth", "Topk10Loss", "Topk10LossLS01",
        "CosAnneal", "_warmup", "VanillaAdam3en4", "NoDeepSupervision"})
    succeeds(fmt::format("check unet --data data -tr nnUNetTrainer{}", variant));
  fails(2, training("--out bn -tr nnUNetTrainerBN"), {"builds its own network"});
  fails(2, training("--out stu -tr STUNetTrainer_base_ep2k"), {"not one of nnU-Net's own"});
  fails(2, training("--out none --set loss.dice=0 --set loss.cross_entropy=0"), {"loss.dice"});
}

TEST_F(UnetVariants, WithoutDeepSupervisionOnlyTheLastHeadLearns) {
  const std::string network =
      " --steps 2 --set plan.patch=[32,32,32] --set plan.features=[4,4,4,4] --set "
      "prediction.mirror=false";
  succeeds(training("--out deep" + network));
  succeeds(training("--out last -tr nnUNetTrainerNoDeepSupervision" + network));
  const auto has_learnt = [&](const char* run, int head) {
    const HostTensor bias =
        model_in(run).weights.at(fmt::format("decoder.seg_layers.{}.bias", head));
    return bias.values<float>()[0] != 0;
  };
  EXPECT_TRUE(has_learnt("deep", 1));
  EXPECT_FALSE(has_learnt("last", 1));
  EXPECT_TRUE(has_learnt("last", 2));
}

TEST_F(UnetVariants, ASecondStartReadsOnlyTheCasesThatChanged) {
  const auto entries = [&] {
    std::map<fs::path, ino_t> all;
    for (const auto& entry : fs::directory_iterator(folder_ / "kept/fingerprints")) {
      struct stat status{};
      stat(entry.path().c_str(), &status);
      all[entry.path()] = status.st_ino;
    }
    return all;
  };
  const auto start = [&](const std::string& out) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));  // newer files are never trusted
    return training("--steps 1 --cache kept --set run.data_gb=0 --out " + out);
  };
  const fs::path image = folder_ / "data/imagesTr/phantom_01_0000.nii.gz";
  const Volume scan = read_volume(image);
  fs::remove(image);
  const fs::path plain = fs::path(image).replace_extension("");
  write_image(plain, scan.header, scan.voxels);
  succeeds(start("first"));
  const auto before = entries();
  EXPECT_EQ(before.size(), 5);
  succeeds(start("second"));
  EXPECT_EQ(entries(), before);
  EXPECT_EQ(model_in("second").weights, model_in("first").weights);

  // One voxel changes in place, and the file keeps its size and its time.
  const auto written = fs::last_write_time(plain);
  std::fstream(plain, std::ios::in | std::ios::out)
      .seekp(-4, std::ios::end)
      .write("\0\0\xC8\x42", 4);
  fs::last_write_time(plain, written);
  fails(2, start("first --resume"), {"trained on other data"});
}

}  // namespace
}  // namespace ingot::test
