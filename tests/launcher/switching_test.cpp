// What someone brings from nnU-Net or another tool: plans, folds, weights and DICOM.
#include "models/model_file.h"
#include "tests/launcher/commands.h"
#include "tests/support/dicom.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::StartsWith;

class Switching : public Commands {
 protected:
  Json json_in(const std::string& name) const { return Json::parse(file(name)); }
  std::vector<float> voxels_in(const std::string& name) const {
    return read_volume(folder_ / name).voxels;
  }
  NamedTensors weights_of(const std::string& run) const {
    return read_model(folder_ / run / "model.safetensors").weights;
  }
};

constexpr const char* kPlans = R"({
  "transpose_forward": [1, 0, 2], "transpose_backward": [1, 0, 2], "image_reader_writer": "SimpleITKIO",
  "foreground_intensity_properties_per_channel": {"0": {"mean": 5, "std": 2, "percentile_00_5": -1, "percentile_99_5": 900}},
  "configurations": {
    "2d": {"inherits_from": "3d_fullres", "patch_size": [8, 8]},
    "big": {"inherits_from": "3d_fullres", "batch_size": 3},
    "3d_fullres": {
      "batch_size": 2, "patch_size": [6, 8, 12], "spacing": [2, 1.5, 1], "batch_dice": true,
      "normalization_schemes": ["CTNormalization"], "use_mask_for_norm": [false],
      "architecture": {
        "network_class_name": "dynamic_network_architectures.architectures.unet.PlainConvUNet",
        "arch_kwargs": {"features_per_stage": [4, 8], "kernel_sizes": [[1, 3, 3], [3, 3, 3]], "strides": [[1, 1, 1], [1, 2, 2]],
                        "n_conv_per_stage": [2, 2], "n_conv_per_stage_decoder": [2]}}}}})";

TEST_F(Switching, NnUnetsPlansAndSplitsAreTakenAsTheyAre) {
  folder_.write("pre/nnUNetPlans.json", kPlans);
  folder_.write("pre/splits_final.json",
                R"([{"train": ["phantom_00", "phantom_01"], "val": ["phantom_03"]}])");
  const Json plan =
      json_of("check pre/nnUNetPlans.json --data data --set plan.configuration=big").at("plan");
  const Json expected = Json::parse(
      R"({"transpose": [1, 0, 2], "spacing": [2, 1.5, 1], "patch": [6, 8, 12], "batch_size": 3,
    "batch_dice": true, "features": [4, 8], "kernels": [[1, 3, 3], [3, 3, 3]], "strides": [[1, 1, 1], [1, 2, 2]],
    "normalisation": [{"scheme": "ct", "masked": false, "lowest": -1, "highest": 900, "mean": 5, "deviation": 2}],
    "held_out": ["phantom_03"]})");
  for (const auto& [key, value] : expected.items()) EXPECT_EQ(plan.at(key), value) << key;

  succeeds(training("-c pre/nnUNetPlans.json --out run --steps 2"));
  fs::remove(folder_ / "pre/nnUNetPlans.json");
  succeeds(training("--out run --steps 3 --resume"));

  const auto changed = [&](const std::string& from, const std::string& to) {
    std::string text = kPlans;
    folder_.write("other.json", text.replace(text.find(from), from.size(), to));
    return "check unet -c other.json --data data";
  };
  fails(2, changed("unet.PlainConvUNet", "unet.AttentionUNet"), {"other.json", "AttentionUNet"});
  EXPECT_EQ(json_of(changed("[2, 2]", "[1, 3]"))["plan"]["encoder_blocks"], Json({1, 3}));
  fails(2, changed("[6, 8, 12]", "[6, 9, 12]"), {"strides divide"});
  fails(2, changed("\"spacing\"", "\"spacings\""), {"not a whole", "spacing"});
  fails(2, changed("{", "{") + std::string(" --set plan.configuration=2d"), {"3 axes"});
  fails(2, changed("{", "{") + std::string(" --set plan.configuration=3d_lowres"),
        {"3d_lowres", "2d, big, 3d_fullres"});
}

TEST_F(Switching, FoldsPredictTogetherAndCrossValidateApart) {
  for (const int fold : {0, 1})
    succeeds(
        training(fmt::format("--steps 8 --out folds/fold_{0} --set fold={0} --seed {0} --set "
                             "prediction.save_probabilities=true",
                             fold)));
  const Json scores = json_of("evaluate folds --data data --split val --out scored");
  ASSERT_EQ(scores.at("cases").size(), 2);
  for (const int fold : {0, 1}) {
    const std::string run = fmt::format("folds/fold_{}", fold);
    const std::string mask = "/" + scores["cases"][fold]["name"].get<std::string>() + ".nii.gz";
    EXPECT_EQ(voxels_in("scored" + mask), voxels_in(fmt::format("{}/validation{}", run, mask)));
    const Json summary = json_in("scored/summary.json")["metric_per_case"][fold]["metrics"]["1"];
    EXPECT_EQ(summary["TP"], scores["cases"][fold]["classes"]["organ"]["tp"]);
  }
  EXPECT_NEAR(json_in("scored/summary.json")["foreground_mean"]["Dice"], scores["dice"], 1e-12);

  const std::string scan = " data/imagesTs/phantom_05_0000.nii.gz --out ";
  succeeds("predict folds --folds 0" + scan + "first");
  succeeds("predict folds/fold_1" + scan + "second");
  EXPECT_THAT(masks_in("second"), ElementsAre("phantom_05.nii.gz"));
  succeeds("predict folds" + scan + "both --save_probabilities");
  EXPECT_THAT(masks_in("both"),
              ElementsAre("phantom_05.nii.gz", "phantom_05.npz", "phantom_05.pkl"));
  const auto mask = [&](const std::string& out) { return voxels_in(out + "/phantom_05.nii.gz"); };
  const std::array masks{mask("first"), mask("second"), mask("both")};
  EXPECT_NE(masks[2], masks[0]);
  EXPECT_NE(masks[2], masks[1]);
  for (size_t i = 0; i < masks[0].size(); ++i)
    ASSERT_TRUE(masks[0][i] != masks[1][i] || masks[2][i] == masks[0][i]);

  fails(2, "predict folds --folds 3" + scan + "none", {"fold_3"});
  fails(2, "evaluate folds --data data --out scored", {"not empty"});
  succeeds(training("--steps 1 --out folds/fold_2 --set plan.spacing=[2,2,2]"));
  fails(2, "predict folds" + scan + "none", {"fold_2", "spacing", "--folds"});
  fails(2, "evaluate folds --data data --split val --folds 0,2", {"spacing"});
}

TEST_F(Switching, TrainingStartsFromAModelWithANewHeadForOtherClasses) {
  succeeds(training("--out first --steps 3 --set plan.features=[4,6]"));
  const std::string tuning =
      training("--steps 1 --seed 1 --set optimizer.learning_rate=0 --pretrained first --out ");
  succeeds(tuning + "same");
  EXPECT_TRUE(weights_of("same") == weights_of("first"));

  folder_.write(
      "data/dataset.json",
      R"({"channel_names": {"0": "MRI"}, "labels": {"background": 0, "heart": 1, "scar": 2}})");
  EXPECT_THAT(succeeds(tuning + "other").err,
              mentions({"decoder.seg_layers.0.weight", "at random"}));
  const NamedTensors first = weights_of("first");
  for (const auto& [name, tensor] : weights_of("other"))
    EXPECT_EQ(tensor == first.at(name), !name.starts_with("decoder.seg_layers")) << name;
  fs::rename(folder_ / "first", folder_ / "moved");
  succeeds(training("--out other --steps 2 --resume"));
  fails(2, training("--out other --steps 3 --resume --set pretrained="),
        {"pretrained", "keeps its settings"});

  const std::string pnet = "train pnet --data data --steps 1 --set network.width=8 ";
  succeeds(pnet + "--out p");
  succeeds(pnet + "--out q --seed 1 --set optimizer.learning_rate=0 --pretrained p");
  EXPECT_TRUE(weights_of("q") == weights_of("p"));
  fails(2, pnet + "--out r --pretrained moved", {"not a model of pnet"});
  fails(2, pnet + "--out r --pretrained p --set network.width=16", {"another network"});
}

TEST_F(Switching, APytorchFileGetsTheCommandThatConvertsIt) {
  folder_.write("it's.pth", "PK");
  fails(2, "predict it's.pth data/imagesTs --out masks",
        {R"(tools/convert.py 'it'\''s.pth' 'it'\''s.safetensors')"});
  folder_.write("results/fold_0/checkpoint_final.pth", "PK");
  fails(2, "predict results data/imagesTs --out masks",
        {"tools/convert.py results ", "results-ingot"});
  fails(2, training("--out run -pretrained_weights results/fold_0/checkpoint_final.pth"),
        {"tools/convert.py"});
}

TEST_F(Switching, DicomTakesItsLabelsOrderAndAScanTheModels) {
  const auto in_dicom_order = [](const std::vector<float>& voxels, const Geometry& from,
                                 const Geometry& to) {
    std::vector<float> moved(voxels.size());
    const IndexMap map(to, from);
    for (int64_t i = 0; i < volume(to.size); ++i) {
      const Vector3 at = map(unflatten(i, to.size));
      moved[i] = voxels[flatten(
          {int(std::lround(at[0])), int(std::lround(at[1])), int(std::lround(at[2]))}, from.size)];
    }
    return moved;
  };
  fs::copy(folder_ / "data", folder_ / "mixed", fs::copy_options::recursive);
  Phantom scan = make_phantom(0, 12);
  for (float& value : scan.image) value = std::round(value);
  const Geometry& grid = scan.header.geometry =
      read_volume(folder_ / "data/labelsTr/phantom_00.nii.gz").geometry();
  const Geometry sagittal = grid.reoriented("PIR");
  const std::string name = "imagesTr/phantom_00_0000";
  for (const std::string data : {"data/", "mixed/"})
    fs::remove(folder_ / (data + name + ".nii.gz"));
  write_image(folder_ / ("data/" + name + ".nii.gz"), {grid}, scan.image);
  write_dicom_series(folder_ / "mixed" / name, sagittal,
                     in_dicom_order(scan.image, grid, sagittal));
  succeeds(training("--out run --steps 8 --set fold=all"));
  EXPECT_EQ(json_of("evaluate run --data mixed --split all")["cases"][0]["classes"]["organ"]["tp"],
            json_of("evaluate run --data data --split all")["cases"][0]["classes"]["organ"]["tp"]);

  succeeds("predict run mixed/" + name + "/ --out masks");
  const Volume mask = read_volume(folder_ / "masks/phantom_00.nii.gz");
  EXPECT_LT(displacement(mask.geometry(), sagittal), 1e-3);
  EXPECT_EQ(mask.voxels,
            in_dicom_order(voxels_in("run/validation/phantom_00.nii.gz"), grid, sagittal));
  EXPECT_GT(std::ranges::count(mask.voxels, 1), 0);

  fs::copy(folder_ / "mixed" / name / "IM0", folder_ / "data/imagesTs/key_image.dcm");
  EXPECT_THAT(succeeds("predict run data/imagesTs --out beside").err, mentions({"key_image.dcm"}));
  EXPECT_THAT(masks_in("beside"), ElementsAre("phantom_05.nii.gz", "phantom_06.nii.gz"));
}

TEST_F(Switching, ACaseNamedAsAPathStaysInTheValidationFolder) {
  Json description = json_in("data/dataset.json");
  for (int index = 0; const std::string name : {"../../escaped", "/absolute", ".."}) {
    description["dataset"][name] = {
        {"images", {fmt::format("imagesTr/phantom_0{}_0000.nii.gz", index)}},
        {"label", fmt::format("labelsTr/phantom_0{}.nii.gz", index)}};
    ++index;
  }
  folder_.write("data/dataset.json", description.dump());
  succeeds(training("--out run --steps 1 --set fold=all"));
  EXPECT_THAT(names_in("run/validation"),
              ElementsAre(StartsWith("_.._.._escaped_"), StartsWith("_.._"),
                          StartsWith("_absolute_"), "postprocessing.json", "summary.json"));
}

}  // namespace
}  // namespace ingot::test
