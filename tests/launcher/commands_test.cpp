#include "tests/launcher/commands.h"

#include "io/tensors/safetensors.h"
#include "tests/support/oracle.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

TEST_F(Commands, TrainPredictAndEvaluateAgree) {
  const auto data_before = names_in("data");
  const Outcome trained =
      succeeds(training("--out run --steps 200 --set optimizer.learning_rate=0.01"));
  EXPECT_EQ(trained.out, "");
  EXPECT_THAT(trained.err, testing::AllOf(HasSubstr("device: cpu"), Not(HasSubstr("\r"))));
  EXPECT_THAT(
      names_in("run"),
      ElementsAre("config.yaml", "events.out.tfevents.ingot", "last.safetensors", "metrics.jsonl",
                  "model.safetensors", testing::StartsWith("phantom_"), "postprocessing.json",
                  "report.html", "scores.csv", "split.json", "summary.json", "validation"));
  EXPECT_EQ(names_in("data"), data_before);
  EXPECT_THAT(file("run/report.html"),
              mentions({"Dice by class", "lesion", "<svg", "data:image/png"}));

  const Json scores = json_of("evaluate run --data data --split val");
  EXPECT_GT(scores.at("dice"), 0.8);
  ASSERT_EQ(scores.at("cases").size(), 1);
  EXPECT_EQ(json_of("evaluate run/model.safetensors --data data --split all").at("cases").size(),
            5);

  const auto name = scores.at("cases").at(0).at("name").get<std::string>();
  succeeds("predict run data/imagesTr --out masks");
  const Volume mask = read_volume(folder_ / "masks" / (name + ".nii.gz"));
  const Json& lesion = scores.at("cases").at(0).at("classes").at("lesion");
  EXPECT_EQ(std::ranges::count(mask.voxels, 2),
            lesion.at("tp").get<int>() + lesion.at("fp").get<int>());
}

TEST_F(Commands, AMaskHasItsSourcesNameFormatAndGeometry) {
  succeeds(training("--out run --steps 1"));
  Phantom scan = make_phantom(0, 9);
  scan.header.geometry.spacing = {0.9, 4, 1.1};
  scan.header.geometry.axes = {Vector3{0.6, 0, -0.8}, {0.8, 0, 0.6}, {0, 1, 0}};
  fs::create_directory(folder_ / "in");
  for (const char* name : {"a b_0000.nrrd", "c.1.mha", "d_0007.nii"})
    write_image(folder_ / "in" / name, scan.header, scan.image);
  succeeds("predict run in --out masks");
  EXPECT_THAT(masks_in("masks"), ElementsAre("a b.nrrd", "c.1.mha", "d_0007.nii"));
  for (const std::string& name : masks_in("masks")) {
    const Geometry geometry = read_volume(folder_ / "masks" / name).geometry();
    EXPECT_EQ(geometry.size, scan.header.geometry.size);
    EXPECT_LT(displacement(geometry, scan.header.geometry), 1e-4);
  }
}

TEST_F(Commands, PredictionGoesOnPastABadCaseAndOverwritesNothing) {
  succeeds(training("--out run --steps 1"));
  folder_.write("data/imagesTs/broken_0000.nii.gz", "not a scan");
  fails(2, "predict run data/imagesTs --out masks",
        {"broken_0000.nii.gz", "phantom_06: wrote", "1 of 3 cases failed"});
  EXPECT_THAT(masks_in("masks"), ElementsAre("phantom_05.nii.gz", "phantom_06.nii.gz"));

  folder_.write("masks/phantom_05.nii.gz", "edited by hand");
  const std::string again = "predict run data/imagesTs/phantom_05_0000.nii.gz --out masks";
  fails(2, again, {"phantom_05.nii.gz", "--overwrite"});
  EXPECT_EQ(file("masks/phantom_05.nii.gz"), "edited by hand");
  succeeds(again + " --overwrite");
  fails(2, "predict run masks --out masks --overwrite", {"is an input"});
  fails(2, "predict run masks data/imagesTs --out more", {"would both be written"});
}

TEST_F(Commands, AFullDiskLeavesNoPartOfAMask) {
  succeeds(training("--out run --steps 1"));
  const Phantom scan = make_phantom(0, 28);
  fs::create_directory(folder_ / "in");
  for (const char* name : {"a.nrrd", "b.mha", "c.nii.gz", "d.mhd"})
    write_image(folder_ / "in" / name, scan.header, scan.image);
  const Outcome outcome =
      Process(folder_.path(), words("predict run in --out masks --set prediction.mirror=no"),
              {1500})
          .finish();
  EXPECT_EQ(outcome.status, 1) << outcome.err;
  EXPECT_THAT(names_in("masks"), testing::IsEmpty());
}

TEST_F(Commands, WhatWouldBeSilentlyMisreadIsNamed) {
  succeeds(training("--out run --steps 1"));
  Phantom scan = make_phantom(0, 12);
  folder_.write("in/other.mgz", "");
  write_image(folder_ / "in/blank.nii", scan.header, std::vector<float>(scan.image.size(), 7));
  scan.header.geometry.spacing[0] *= 100;
  write_image(folder_ / "in/stretched.nii", scan.header, scan.image);
  for (double& spacing : scan.header.geometry.spacing) spacing /= 1000;
  write_image(folder_ / "in/metres.nii", scan.header, scan.image);
  succeeds("train pnet --data data --out pnet --steps 1 --set network.width=4");
  succeeds(
      "train phtrans-coarse --data data --out coarse --steps 1 --set network.size=[16,16,16] "
      "--set network.window=[1,1,1]");
  for (const std::string model : {"run", "pnet", "coarse"}) {
    fails(2, "predict " + model + " in --out masks",
          {"other.mgz", "blank.nii: is constant", "stretched.nii: its spacing",
           "metres.nii: its spacing", "unit", "3 of 3 cases failed"});
  }

  fs::remove(folder_ / "data/labelsTr/phantom_02.nii.gz");
  EXPECT_EQ(json_of("evaluate run --data data --split all").at("cases").size(), 4);
  folder_.write("data/dataset.json",
                R"({"channel_names": ["MRI"], "labels": {"lesion": 1, "organ": 2}})");
  fails(2, "evaluate run --data data", {"numbers \"lesion\" 1, and the model 2"});
  folder_.write("data/dataset.json",
                R"({"channel_names": ["MRI"], "labels": {"air": 0, "eye_l": 1, "eye_r": 2},
      "training": [{"image": "imagesTr/phantom_00_0000.nii.gz", "label": "labelsTr/phantom_00.nii.gz"}]})");
  EXPECT_THAT(succeeds("check unet --data data --set fold=all").err,
              mentions({"\"air\" has the value 0", "leaves out, phantom_01_0000.nii.gz",
                        "have a side: eye_l, eye_r"}));
}

TEST_F(Commands, ANameThatIsNotUtf8CanBeHeldOut) {
  for (int i = 0; i < 5; ++i) {
    for (const char* file : {"data/imagesTr/{}_0{}_0000.nii.gz", "data/labelsTr/{}_0{}.nii.gz"}) {
      const auto named = [&](const char* name) {
        return folder_ / fmt::format(fmt::runtime(file), name, i);
      };
      fs::rename(named("phantom"), named("M\xFCller"));
    }
  }
  succeeds(training("--out run --steps 1"));
  EXPECT_EQ(json_of("evaluate run --data data --split val").at("cases").size(), 1);
}

TEST_F(Commands, CheckReportsEveryBadFileInOnePass) {
  EXPECT_EQ(json_of("check unet-tiny --data data").at("plan").at("features"), Json({8, 16}));
  folder_.write("data/imagesTr/phantom_00_0000.nii.gz",
                file("data/imagesTr/phantom_00_0000.nii.gz").substr(0, 900));
  folder_.write("data/labelsTr/phantom_00.nii.gz", "");
  folder_.write("data/labelsTr/phantom_01.nii.gz", file("data/imagesTr/phantom_01_0000.nii.gz"));
  fs::remove(folder_ / "data/labelsTr/phantom_02.nii.gz");
  const std::vector<std::string> faults{
      "phantom_00_0000.nii.gz: its compressed data is cut short", "phantom_00.nii.gz: is empty",
      "phantom_01.nii.gz: holds values", "phantom_02_0000.nii.gz: has no label"};
  fails(2, "check unet --data data", faults);
  fails(2, training("--out run"), faults);
  EXPECT_FALSE(fs::exists(folder_ / "run"));
}

TEST_F(Commands, AwkwardLabelsTrainAndComeBackAsTheyWere) {
  for (int i = 0; i < 5; ++i) {
    const Phantom scan = make_phantom(i, 12);
    std::vector<float> labels;
    for (const uint16_t label : scan.labels)
      labels.push_back(i == 1 ? 0 : std::array{0.F, 255.F, 1000.F}[label]);
    for (size_t v = 0; v < labels.size(); v += 5) labels[v] = 2000;
    const fs::path path = folder_ / fmt::format("data/labelsTr/phantom_{:02}.nii.gz", i);
    fs::remove(path);
    write_image(path, scan.header, labels);
  }
  folder_.write("data/dataset.json",
                R"({"channel_names": {"0": "CT"}, "regions_class_order": [255, 1000],
      "labels": {"background": 0, "<b>all</b>": [255, 1000], "core": 1000, "ignore": 2000}})");
  succeeds(training("--out run --steps 150 --set fold=all --set optimizer.learning_rate=0.01"));
  succeeds("predict run data/imagesTs --out masks");
  EXPECT_THAT(read_volume(folder_ / "masks/phantom_05.nii.gz").voxels,
              testing::AllOf(testing::Each(testing::AnyOf(0, 255, 1000)), testing::Contains(255)));
  EXPECT_THAT(file("run/report.html"), Not(HasSubstr("<b>all")));
  fails(2, "evaluate run --data data --split val", {"held no cases out"});
}

TEST_F(Commands, ConstantTinyAndEmptyCasesStayFinite) {
  for (const char* name : {"a", "b"}) {
    make_folder(folder_ / "flat/imagesTr");
    make_folder(folder_ / "flat/labelsTr");
    write_image(folder_ / "flat/imagesTr" / (std::string(name) + ".nii"), {{{1, 3, 2}}},
                std::vector(6, float(*name - 'a')));
    write_mask(folder_ / "flat/labelsTr" / (std::string(name) + ".nii"), {{{1, 3, 2}}},
               std::vector<uint16_t>(6));
  }
  folder_.write("flat/dataset.json",
                R"({"channel_names": {"0": "MR"}, "labels": {"left eye": 1, "Right Eye": 2}})");
  EXPECT_THAT(succeeds("train unet-tiny --data flat --out run --steps 10").err,
              mentions({"is 1 everywhere", "no case contains left eye",
                        "have a side: left eye, Right Eye"}));
  const Json last = Json::parse(file("run/metrics.jsonl"));
  EXPECT_TRUE(last.at("loss").is_number() && last.at("skipped_steps") == 0 &&
              last.at("data_share") > 0)
      << last;
  EXPECT_TRUE(json_of("evaluate run --data flat").at("dice").is_number());
}

TEST_F(Commands, FlagsOverrideTheFileAndTheResolvedFileRepeatsTheRun) {
  folder_.write("mine.json", R"({"recipe": "unet-tiny", "steps": 50, "seed": 4, "batch_size": 3})");
  succeeds("train mine.json --data data --out first --steps 3 --set seed=5");
  const Json resolved = read_document(folder_ / "first/config.yaml");
  EXPECT_TRUE(resolved["steps"] == 3 && resolved["seed"] == 5 && resolved["batch_size"] == 3)
      << resolved;
  succeeds("train first/config.yaml --data data --out second");
  succeeds("train unet-tiny --cfg mine.json --data data --out third --steps 3 --seed 6");
  EXPECT_TRUE(file("second/model.safetensors") == file("first/model.safetensors"));
  EXPECT_FALSE(read_safetensors(folder_ / "third/model.safetensors").tensors ==
               read_safetensors(folder_ / "first/model.safetensors").tensors);
}

TEST_F(Commands, BadUsageExitsWithTwoAndSaysWhatToDo) {
  fails(2, "", {"train", "predict"});
  fails(2, "train unet --data data", {"--out"});
  fails(2, "train unte --data data --out run", {"nearest recipe is \"unet\""});
  fails(2, training("--out run --set optimizer.lr_rate=1"), {"optimizer.learning_rate"});
  fails(2, training("--out run --set steps"), {"KEY=VALUE"});
  fails(2, training("--out run --steps 0"), {"--steps: steps is 0"});
  fails(2, training("--out run --set prediction.mirror=maybe"), {"true or false"});
  fails(2, training("--out run --set run.precision=bf16"), {"float32 on cpu"});
  fails(2, training("--out run --devices 0"), {"there is no GPU", "--devices cpu"});
  fails(2, training("--out run --devices gpu"), {"not a device"});
  fails(2, training("--out data/dataset.json"), {"cannot be made a folder"});
  fails(2, "train unet --data nowhere --out run", {"nowhere", "not a folder"});
  fails(2, "predict data data --out masks", {"holds no model.safetensors"});
  fails(2, "check unet --data data --set run.precision=half", {"float32, bf16"});
  folder_.write("project/config.yaml", "family: unet  # mine");
  fails(2, "train project/config.yaml --data data --out project --resume", {"would be replaced"});
  fails(2, "bench unet --shape 2,1,32", {"2,1,128,128,128"});
  EXPECT_FALSE(fs::exists(folder_ / "run"));
  EXPECT_THAT(succeeds("train --help").out, mentions({"--resume", "unet-tiny", "Example"}));
}

TEST_F(Commands, APathInSetIsTakenAsItIsTyped) {
  const std::string plans = contents_of(test_files() / "plans.json");
  for (const std::string path : {"a #1: b.json", "[x].json", "*{y},&z.json"}) {
    folder_.write(path, plans);
    const Outcome outcome =
        Process(folder_.path(), {"check", "unet", "--data", "data", "--set", "plan.file=" + path})
            .finish();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }
}

TEST_F(Commands, AnEmptyRecipeAWrongTypeInAPlanAndAMissingPickleAreNamed) {
  folder_.write("empty.yaml", "# nothing\n");
  fails(2, "check empty.yaml --data data", {"empty.yaml", "is empty"});
  Json plans = read_document(test_files() / "plans.json");
  plans["configurations"]["3d_fullres"]["spacing"] = "2 mm";
  folder_.write("plans.json", plans.dump());
  fails(2, "check unet --data data --set plan.file=plans.json",
        {"its spacing is \"2 mm\"", "a number for each axis"});
  fails(2, "predict lost.pkl data/imagesTs --out masks", {"lost.pkl: does not exist"});
}

TEST_F(Commands, BenchGivesItsFiguresAndEachKernelsFloor) {
  const Json result = json_of("bench unet --shape 2,1,8,16,16 --classes 3 --steps 1 --profile");
  EXPECT_GT(result.at("step_ms"), 0);
  EXPECT_GT(result.at("peak_bytes"), result.at("arena_bytes"));
  EXPECT_THAT(result.at("device").get<std::string>(), HasSubstr("cpu"));
  EXPECT_EQ(result.at("strides"), Json::parse("[[1, 1, 1], [2, 2, 2], [1, 2, 2]]"));
  const Json& kernels = result.at("kernels");
  const auto first_layer = std::ranges::find_if(kernels, [](const Json& k) {
    return k["op"] == "conv" && k["scope"] == "encoder.stages.0.0.convs.0.conv";
  });
  ASSERT_NE(first_layer, kernels.end());
  EXPECT_EQ(first_layer->at("operations"), 2 * (2 * 8 * 16 * 16) * 27 * 32);
  EXPECT_GT(first_layer->at("floor_ms"), 0);
}

TEST_F(Commands, TheCacheNoticesChangedFilesAndSurvivesDamage) {
  const auto weights = [&](const std::string& out) {
    succeeds(training("--steps 4 --set fold=all --out " + out));
    return read_safetensors(folder_ / out / "model.safetensors").tensors;
  };
  const NamedTensors cold = weights("cold");
  folder_.write("cache/ingot/cases/" + names_in("cache/ingot/cases").at(0), "torn");
  EXPECT_TRUE(weights("warm") == cold);
  const Phantom scan = make_phantom(0, 12);
  write_mask(folder_ / "data/labelsTr/phantom_00.nii.gz", scan.header,
             std::vector<uint16_t>(scan.labels.size(), 1), true);
  weights("changed");
  EXPECT_EQ(names_in("cache/ingot/cases").size(), 6);
  EXPECT_THAT(succeeds(training("--steps 1 --out uncached --cache data/dataset.json")).err,
              HasSubstr("not all cases are cached"));
}

TEST_F(Commands, ARunOfFormatVersion1PredictsAndResumes) {
  fs::copy(test_files() / "format-1", folder_ / "old", fs::copy_options::recursive);
  succeeds("predict old/run old/data/imagesTr --out masks");
  EXPECT_EQ(read_volume(folder_ / "masks/phantom_00.nii.gz").voxels,
            read_volume(folder_ / "old/phantom_00.nii.gz").voxels);
  EXPECT_THAT(succeeds("train unet-tiny --data old/data --out old/run --resume --steps 301").err,
              HasSubstr("resuming from step 300"));
}

TEST_F(Commands, RunsOfLaterFormatVersionsPredictAndResume) {
  fs::create_directory_symlink(test_files() / "format-1/data", folder_ / "scans");
  for (const std::string old : {"format-2", "format-3"}) {
    fs::copy(test_files() / old / "run", folder_ / old);
    succeeds(fmt::format("predict {} scans/imagesTr --out masks --overwrite", old));
    EXPECT_EQ(read_volume(folder_ / "masks/phantom_00.nii.gz").voxels,
              read_volume(test_files() / old / "phantom_00.nii.gz").voxels);
    EXPECT_EQ(json_of("evaluate --data scans " + old)["left_out"], 1);
    EXPECT_THAT(succeeds("train unet-tiny --data scans --resume --steps 301 --out " + old).err,
                HasSubstr("resuming from step 300"));
  }
}

TEST_F(Commands, UnetTinyLearnsTheHippocampus) {
  INGOT_REAL_DATA_OR_SKIP(data);
  fs::create_directory_symlink(fs::absolute(data / "hippocampus"), folder_ / "mri");
  succeeds("train unet-tiny --data mri --out run");
  const Json scores = read_document(folder_ / "run/validation/summary.json");
  const double dice = scores.at("foreground_mean").at("Dice");
  fmt::print("mean Dice: {:.4f}\n", dice);
  EXPECT_EQ(scores.at("metric_per_case").size(), 20);
  EXPECT_GE(dice, 0.83);
}

TEST_F(Commands, FourChannelDecathlonScansTrainAndPredict) {
  INGOT_REAL_DATA_OR_SKIP(data);
  fs::create_directory_symlink(fs::absolute(data / "brain_tumour"), folder_ / "mri");
  succeeds("train unet-tiny --data mri --out run --steps 2 --set prediction.mirror=false");
  succeeds("predict run mri/imagesTr/TCGA-FG-6692.nii.gz --out masks");
  const Volume mask = read_volume(folder_ / "masks/TCGA-FG-6692.nii.gz");
  EXPECT_EQ(mask.geometry().text(),
            read_volume(folder_ / "mri/labelsTr/TCGA-FG-6692.nii.gz").geometry().text());
  EXPECT_THAT(mask.voxels, testing::Each(testing::AnyOf(0, 1, 2, 4)));
  fs::create_symlink(folder_ / "mri/imagesTr/TCGA-FG-6692.nii.gz", folder_ / "case_0003.nii.gz");
  succeeds("predict run case_0003.nii.gz --out masks");
  EXPECT_EQ(read_volume(folder_ / "masks/case_0003.nii.gz").voxels, mask.voxels);
  fails(2, "predict run data/imagesTs --out other", {"has 1 channel, and needs 4"});
}

}  // namespace
}  // namespace ingot::test
