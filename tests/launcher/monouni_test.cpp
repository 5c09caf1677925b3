// MonoUNI through the program, with a narrow network on drawn frames.
#include <boost/algorithm/string/replace.hpp>
#include <csignal>
#include <set>

#include "io/annotations/scenes/formats.h"
#include "io/image/photograph.h"
#include "models/model_file.h"
#include "tests/launcher/commands.h"
#include "tests/support/faces.h"
#include "tests/support/oracle.h"
#include "tests/support/targets.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

class MonouniCommands : public Commands {
 protected:
  static constexpr const char* kNarrow =
      " --set network.size=[96,64] --set network.channels=[8,8,8,8,8,8] --set "
      "network.head_channels=12"
      " --set network.slots=6 ";

  MonouniCommands() {
    fs::create_directory_symlink(test_files() / "format-1/monouni", folder_ / "old");
    fs::copy(test_files() / "format-1/roads", folder_ / "roads", fs::copy_options::recursive);
  }

  static std::string detector(const std::string& more) {
    return "train monouni --data roads" + (kNarrow + more);
  }
  NamedTensors weights_of(const std::string& run) const {
    return read_model(folder_ / run / "model.safetensors").weights;
  }
  // The first parts of the names of the tensors that differ.
  std::set<std::string> changed_parts(const std::string& before, const std::string& after) const {
    const NamedTensors later = weights_of(after);
    std::set<std::string> parts;
    for (const auto& [name, tensor] : weights_of(before)) {
      if (tensor.dtype() == DType::f32 && tensor != later.at(name))
        parts.insert(name.substr(0, name.find('.')));
    }
    return parts;
  }

  // The same frames in M-fast's layout, under `root/set`.
  void write_mfast_frames() const {
    for (int i = 0; i < 6; ++i) {
      const std::string id = fmt::format("{:03}", i);
      const std::string camera = i < 4 ? "root/set/Train/Camera/" : "root/set/Valid/Camera/";
      const Picture image =
          read_photograph(folder_.write(fmt::format("{}Image/day/{}.png", camera, id),
                                        file("roads/image_2/" + id + ".png")))
              .picture;
      Camera c = read_calibration(folder_ / "roads/calib" / (id + ".txt")).camera;
      c.up = read_ground(folder_ / "roads/denorm" / (id + ".txt"));
      Json label{{"intrinsic", {{"fx", c.fx}, {"fy", c.fy}, {"cx", c.cx}, {"cy", c.cy}}}};
      for (const auto& [name, o] : read_kitti_labels(folder_ / "roads/label_2" / (id + ".txt"))) {
        const auto [along, up, across] = c.axes_at(o.yaw);
        const auto [x, y, z] = c.centre_of(o);
        const auto [width, height] = std::pair{float(image.width), float(image.height)};
        label["objects"].push_back(
            {{"class", name},
             {"box2d",
              {{"cx", o.box.centre().x / width},
               {"cy", o.box.centre().y / height},
               {"w", o.box.width() / width},
               {"h", o.box.height() / height}}},
             {"box3d",
              {{"size", {{"width", o.width}, {"height", o.height}, {"length", o.length}}},
               {"rotation",
                {along.x, across.x, up.x, along.y, across.y, up.y, along.z, across.z, up.z}},
               {"translation", {{"x", x}, {"y", y}, {"z", z}}}}}});
      }
      folder_.write(fmt::format("{}Label/day/{}.json", camera, id), label.dump());
    }
  }
};

TEST_F(MonouniCommands, LearnsItsFramesOnTwoRanksAndWritesTheirLabels) {
  fs::remove_all(folder_ / "roads/ImageSets");
  const Outcome trained =
      succeeds(detector("--out run --steps 450 --devices cpu,cpu --set batch_size=6 --set "
                        "optimizer.learning_rate=0.01 "
                        "--set network.synchronised_norm=true --set augmentation.mirror=0 --set "
                        "augmentation.crop=0 --set augmentation.expand=0"));
  EXPECT_THAT(trained.err, mentions({"all 2 ranks hold the same weights", "2.5 (G - 1)",
                                     "12 moderate car", "no masks"}));
  EXPECT_THAT(file("run/report.html"), mentions({"from above", "car, van", "ap_bev"}));
  const Json scores = json_of("evaluate run --data roads --split all");
  EXPECT_EQ(scores.begin().key(), "ap3d");
  EXPECT_EQ(scores["ap3d_of"].dump(), R"({"class":"car","iou":0.7,"difficulty":"moderate"})");
  EXPECT_EQ(scores["classes"]["car"]["found"], 1);
  EXPECT_LT(scores["classes"]["car"]["median_depth_error"], 0.02);
  EXPECT_EQ(scores["classes"]["car"]["ap3d"]["iou_0.5"]["moderate"], 2.5 * 11);
  fails(2, "evaluate run --data roads --split val", {"no frames in ImageSets/val.txt"});

  succeeds("predict run roads --out found");
  const std::vector<NamedObject> found = read_kitti_labels(folder_ / "found/003.txt");
  for (const auto& [name, label] : read_kitti_labels(folder_ / "roads/label_2/003.txt")) {
    const auto distance = [at = label.foot](const NamedObject& other) {
      const Position gap = other.object.foot + at * -1;
      return std::sqrt(gap.dot(gap));
    };
    const NamedObject nearest = std::ranges::min(found, {}, distance);
    EXPECT_EQ(nearest.name, name == "van" ? "car" : name);
    EXPECT_LT(distance(nearest), 0.5);
    EXPECT_NEAR(nearest.object.yaw, label.yaw, 0.1);
  }
  EXPECT_NE(read_photograph(folder_ / "found/003.overlay.png").picture.pixels,
            read_photograph(folder_ / "roads/image_2/003.png").picture.pixels);
}

TEST_F(MonouniCommands, TheStoredRunPredictsAndResumes) {
  succeeds("predict old roads/image_2/001.png --out found");
  const std::vector<NamedObject> stored =
      read_kitti_labels(test_files() / "format-1/monouni_001.txt");
  const std::vector<NamedObject> found = read_kitti_labels(folder_ / "found/001.txt");
  ASSERT_EQ(found.size(), stored.size());
  const auto metrics = [](const NamedObject& named) {
    return same_bits<std::array<float, 16>>(named.object);
  };
  for (size_t i = 0; i < found.size(); ++i) {
    EXPECT_EQ(found[i].name, stored[i].name);
    EXPECT_THAT(metrics(found[i]),
                testing::Pointwise(testing::FloatNear(0.011F), metrics(stored[i])));
  }
  for (const int threads : {1, 5}) {
    fs::copy(folder_ / "old/", folder_ / std::to_string(threads));
    succeeds(fmt::format(
        "train monouni --data roads --resume --steps 603 --out {0} --set run.threads={0}",
        threads));
  }
  EXPECT_TRUE(weights_of("1") == weights_of("5"));
  EXPECT_THAT(changed_parts("old", "1"), Contains("vis_depth"));
}

TEST_F(MonouniCommands, NeitherStoppingNorDecodingEachStepChangesABit) {
  const auto line = [](const std::string& more) {
    return detector("--steps 300 --set epochs=42 --set batch_size=3 " + more);
  };
  succeeds(line("--out whole"));
  {
    Process first(folder_.path(),
                  words(line("--out broken --set run.data_gb=0.0005 --set run.log_every=1")));
    first.wait_until(
        [&] { return file("broken/metrics.jsonl").find("\"step\":70,") != std::string::npos; });
    first.signal(SIGTERM);
    EXPECT_THAT(first.finish().err,
                mentions({"2 of the 4 are read for each step", "interrupted at step"}));
  }
  succeeds(line("--out broken --resume --set run.data_gb=0"));
  EXPECT_TRUE(weights_of("whole") == weights_of("broken"));
  EXPECT_EQ(log_of("whole").back()["validation_loss"], log_of("broken").back()["validation_loss"]);
}

TEST_F(MonouniCommands, RanksAndTheEmulatedGpuFindTheGradientOfOneDevice) {
  // With SGD, the momentum after one step is that step's gradient. The first rank's frame is empty.
  folder_.write("roads/label_2/000.txt", "");
  folder_.write("roads/ImageSets/train.txt", "000\n001\n003");
  const auto gradient = [&](const std::string& out, const std::string& devices) {
    succeeds(
        detector(fmt::format(
            "--out {} --devices {} --pretrained old --steps 1 --set batch_size=3 --set "
            "optimizer.method=sgd --set loss.weighting=equal "
            "--set network.synchronised_norm=true --set "
            "optimizer.learning_rate=0 --set augmentation.keep_empty=1 --set run.precision=float32",
            out, devices)),
        {.emulated_gpus = devices.starts_with('0')});
    std::vector<double> all;
    for (const auto& [name, tensor] :
         under_prefix(read_model(folder_ / out / "last.safetensors").training_tensors,
                      "optimizer.first_moment."))
      std::ranges::copy(as_doubles(tensor), std::back_inserter(all));
    return all;
  };
  const std::vector<double> alone = gradient("one", "cpu");
  for (const char* devices : {"cpu,cpu", "cpu,cpu,cpu", "0,1"}) {
    if (*devices == '0' && !Target{Target::Kind::emulated_gpu, DType::f32}.why_absent().empty())
      continue;
    const double error = relative_error(gradient(devices, devices), alone);
    fmt::print("gradient on {}: {:.2g}\n", devices, error);
    EXPECT_LT(error, 1e-3);
    EXPECT_NEAR(log_of(devices).back()["validation_loss"].get<double>() /
                    log_of("one").back()["validation_loss"].get<double>(),
                1, 1e-4);
  }
}

TEST_F(MonouniCommands, RanksWithTheirOwnStatisticsValidateTheModelThatIsSaved) {
  succeeds(
      detector("--out run --steps 40 --devices cpu,cpu --set batch_per_device=1 --set "
               "prediction.threshold=0 --set optimizer.learning_rate=0.01"));
  const Json scores = json_of("evaluate run --data roads --split val");
  EXPECT_EQ(scores["cases"].size(), 2);
  EXPECT_NEAR(log_of("run").back()["validation_coco_map"], scores["coco"]["mAP_0.5_0.95"], 1e-9);
  folder_.write("roads/ImageSets/val.txt", "004");
  fails(2, "evaluate run --data roads --split val", {"lacks 1 of the 2 frames"});
  fails(2, "evaluate old --data roads --split val", {"not the 2 that the run did"});
  EXPECT_EQ(json_of("evaluate run --data roads --set data.scored=val")["cases"].size(), 1);
}

TEST_F(MonouniCommands, FramesWithNoObjectsTrainWithAFiniteLoss) {
  for (int i = 0; i < 6; ++i) folder_.write(fmt::format("roads/label_2/{:03}.txt", i), "");
  const Outcome outcome =
      succeeds(detector("--out run --steps 9 --devices cpu,cpu --set loss.weighting=equal"));
  EXPECT_THAT(outcome.err, mentions({"no object is a target", "ap3d undefined"}));
  for (const Json& record : log_of("run")) {
    EXPECT_EQ(record["skipped_steps"], 0);
    EXPECT_GT(record["loss"], 0);
    EXPECT_EQ(record["loss"], record["seg_loss"]);
    EXPECT_EQ(record["depth_loss"], 0);
  }
}

TEST_F(MonouniCommands, PartsRestWhileTheyAreFrozenOrWeighNothing) {
  const std::set<std::string> flat{"backbone", "feat_up", "heatmap", "offset_2d", "size_2d"};
  succeeds(detector("--out later --steps 7 --pretrained old --set run.snapshot_every=6"));
  make_folder(folder_ / "early");
  fs::copy(folder_ / "later/checkpoints/checkpoint_epoch_6.safetensors",
           folder_ / "early/model.safetensors");
  std::set<std::string> moved = flat;
  moved.insert({"offset_3d", "size_3d", "heading"});  // only their running statistics
  EXPECT_EQ(changed_parts("old", "early"), moved);
  EXPECT_EQ(weights_of("old").at("heading.0.weight"), weights_of("early").at("heading.0.weight"));
  EXPECT_EQ(changed_parts("old", "later").size(), 13);
  succeeds(detector("--out short --steps 2 --pretrained old"));  // too short to wait
  EXPECT_EQ(changed_parts("old", "short").size(), 13);

  succeeds(
      detector("--out heads --steps 2 --pretrained old --set loss.weighting=equal --set "
               "network.frozen=[backbone,neck]"));
  EXPECT_THAT(changed_parts("old", "heads"),
              testing::AllOf(testing::SizeIs(11),
                             testing::Not(Contains(testing::AnyOf("backbone", "feat_up")))));
  succeeds(
      detector("--out body --steps 2 --pretrained old --set loss.weighting=equal --set "
               "network.frozen=[heads,neck]"));
  EXPECT_THAT(changed_parts("old", "body"), testing::ElementsAre("backbone"));
  succeeds(
      detector("--out start --steps 1 --pretrained old --set network.pretrained_part=backbone "
               "--set network.frozen=backbone --set classes=[a,car]"));
  EXPECT_THAT(changed_parts("old", "start"),
              testing::AllOf(Contains("feat_up"), testing::Not(Contains("backbone"))));
  EXPECT_THAT(succeeds(detector("--out stuck --steps 1 --pretrained old --set network.frozen=heads "
                                "--set classes=[car]"))
                  .err,
              mentions({"frozen as they start", "depth_bin.0.weight"}));
  fails(2, detector("--out none --set network.frozen=[backbone,neck,heads]"), {"at most two"});
}

TEST_F(MonouniCommands, TheOfficialFileTrainsSavesAndTests) {
  folder_.write(
      "config.yaml",
      "dataset: {root_dir: roads, batch_size: 2, writelist: [car], eval_cls: [Car]}\nmodel: {type: "
      "monouni}\n"
      "trainer: {max_epoch: 4, eval_frequency: 3, save_frequency: 2, log_dir: output/run}\n"
      "tester: {threshold: 0.05, out_dir: output/eval, resume_model: "
      "output/run/checkpoints/checkpoint_epoch_4.pth}\n");
  EXPECT_THAT(succeeds(fmt::format("train --config config.yaml {}", kNarrow)).err,
              HasSubstr(R"("car":8,"big_vehicle":0,"pedestrian":0)"));
  EXPECT_THAT(
      names_in("output/run/checkpoints"),
      testing::ElementsAre("checkpoint_epoch_2.safetensors", "checkpoint_epoch_4.safetensors"));
  std::vector<int> validated;
  for (const Json& record : log_of("output/run")) {
    if (record.contains("validation_loss")) validated.push_back(record["step"]);
  }
  EXPECT_THAT(validated, testing::ElementsAre(6, 8));
  const Outcome tested = succeeds("train --config config.yaml -e");
  EXPECT_EQ(boost::replace_all_copy(tested.out, "split: unseen", "split: val"),
            succeeds("evaluate output/run --data roads --split val").out);
  EXPECT_THAT(names_in("output/eval"),
              testing::ElementsAre("004.txt", "005.txt", "data", "report.html", "scores.csv"));
  fails(2, "train monouni --data roads -e", {"-e: needs MonoUNI's own YAML"});
}

TEST_F(MonouniCommands, ResumeModelGoesOnWithTheSameBits) {
  const std::string config =
      "dataset: {root_dir: roads, batch_size: 2}\nmodel: {type: monouni}\n"
      "trainer: {max_epoch: 9, save_frequency: 7, log_dir: run";
  folder_.write("first.yaml", config + "}");
  folder_.write("again.yaml", config + ", resume_model: run/checkpoints/checkpoint_epoch_7.pth}");
  succeeds(fmt::format("train -c first.yaml {}", kNarrow));
  EXPECT_THAT(succeeds(fmt::format("train -c again.yaml --out again {}", kNarrow)).err,
              HasSubstr("goes on from step 14 of 18, with the checkpoint's optimizer"));
  EXPECT_TRUE(weights_of("again") == weights_of("run"));
  succeeds(fmt::format("train -c again.yaml --out anew --pretrained run --steps 1 {}", kNarrow));
  EXPECT_EQ(log_of("anew").at(0).at("step"), 1);
}

TEST_F(MonouniCommands, TheBinsAndSlotsHoldEveryLabel) {
  // A car at 170 m, behind 60 others.
  const std::string near = "car 0 0 0 40 40 90 80 1.5 1.8 4 0 1.5 20 0\n";
  std::string labels;
  for (int i = 0; i < 60; ++i) labels += near;
  folder_.write("roads/label_2/000.txt", labels + "car 0 0 0 40 40 90 80 1.5 1.8 4 0 1.5 170 0\n");
  const Outcome checked = succeeds("check monouni --data roads --json");
  EXPECT_THAT(checked.err, testing::Not(HasSubstr("not learned")));
  const Json plan = Json::parse(checked.out).at("plan");
  EXPECT_EQ(plan["network"]["slots"], 61);
  EXPECT_EQ(plan["targets"]["car"], 6 + 61);
  EXPECT_THAT(plan["depth"]["focal"].get<std::vector<double>>(), testing::ElementsAre(404, 410));
  EXPECT_THAT(succeeds("check monouni --data roads --set depth.focal=[2250,2800]").err,
              HasSubstr("in no depth bin"));
}

TEST_F(MonouniCommands, NoObjectOverTheThresholdIsDroppedWhateverTheSlots) {
  const std::string predict = "predict old roads/image_2/001.png --set prediction.threshold=0.0001";
  succeeds(predict + " --out few");
  succeeds(predict + " --out many --set network.slots=256");
  const std::vector<NamedObject> few = read_kitti_labels(folder_ / "few/001.txt");
  const std::vector<NamedObject> many = read_kitti_labels(folder_ / "many/001.txt");
  EXPECT_GT(few.size(), 50);
  ASSERT_EQ(few.size(), many.size());
  for (size_t i = 0; i < few.size(); ++i)
    EXPECT_NEAR(few[i].object.box.left, many[i].object.box.left, 0.02);
}

TEST_F(MonouniCommands, ATiltedCameraNeedsItsGroundPlane) {
  fs::remove_all(folder_ / "roads/denorm");
  fails(2, "check monouni --data roads", {"no ground plane", "tilted by", "denorm/ID.txt"});
  fails(2, detector("--out run --steps 1"), {"tilted by"});
  fails(2, "evaluate old --data roads", {"no ground plane"});
  for (int i = 0; i < 6; ++i) {
    folder_.write(
        fmt::format("roads/label_2/{:03}.txt", i),
        fmt::format("car 0 0 0 40 40 90 80 1.5 1.8 4 0 1.{} {} 0\n", 5 + i % 3, 10 + 9 * i));
  }
  EXPECT_EQ(json_of("check monouni --data roads")["plan"]["tilted"], false);
  fails(2, "evaluate old --data roads", {"trained with tilted cameras"});
  for (int i = 0; i < 6; ++i)
    folder_.write(fmt::format("roads/denorm/{:03}.txt", i), i == 2 ? "0 -1 -0.2 5" : "0 -1 0 1.6");
  EXPECT_EQ(json_of("check monouni --data roads")["plan"]["tilted"], true);
}

TEST_F(MonouniCommands, MfastsFileTrainsOnItsLayoutIntoNumberedFolders) {
  write_mfast_frames();
  const Json ours = json_of("evaluate old --data roads --split all");
  const Json theirs = json_of("evaluate old --data root/set");
  EXPECT_GT(ours["classes"]["car"]["found"], 0.5);
  EXPECT_NEAR(theirs["classes"]["car"]["median_depth_error"],
              ours["classes"]["car"]["median_depth_error"], 1e-4);
  EXPECT_EQ(theirs["classes"]["car"]["ap3d"], ours["classes"]["car"]["ap3d"]);
  succeeds("predict old root/set/Train/Camera/Image/day/001.png --out a");
  succeeds("predict old roads/image_2/001.png --out b");
  EXPECT_EQ(file("a/001.txt"), file("b/001.txt"));

  folder_.write(
      "Mine.v2.json",
      R"({"model": "monouni", "backbone": "dla34", "dataset": "set", "batch_size": 3, "end_epoch": 2})");
  const std::string line =
      fmt::format("train --config Mine.v2.json --dataset_root root {}", kNarrow);
  succeeds(line);
  succeeds(line);
  EXPECT_THAT(names_in("runs/mine_1"),
              testing::IsSupersetOf({"config.json", "mine_map_0.00_last.safetensors",
                                     "mine_map_best.safetensors", "set_mAP_best.txt"}));
  EXPECT_THAT(file("runs/mine/set_mAP_best.txt"), testing::StartsWith("metric/mAP_0.5_0.95 : 0\n"));
  EXPECT_EQ(log_of("runs/mine").size(), 2);
  EXPECT_TRUE(log_of("runs/mine").at(0).contains("validation_loss"));
  succeeds("predict runs/mine/mine_map_best.safetensors roads --out c");
  fails(2, line + "--resume", {"Give its folder with --out"});
}

TEST_F(MonouniCommands, BothPublishedFilesTrainOnRealFrames) {
  INGOT_REAL_DATA_OR_SKIP(data);
  for (const auto& [config, frames] :
       {std::pair{"monouni.yaml", "rope3d"}, {"dla34_monouni_rope3d.json", "kitti"}}) {
    succeeds(fmt::format("train --config {} --data {} --out {} --steps 8 --devices cpu,cpu {}",
                         (data / "configs" / config).string(), (data / frames).string(), frames,
                         kNarrow));
    EXPECT_GT(log_of(frames).back()["weight/depth_loss"], 0);
    EXPECT_EQ(log_of(frames).back()["skipped_steps"], 0);
  }
}

TEST_F(MonouniCommands, PredictionFindsEachCameraAndSparesTheData) {
  succeeds("predict old roads/image_2 --out all");
  folder_.write("loose/frames/a.png", file("roads/image_2/001.png"));
  fails(2, "predict old loose/frames --out none", {"a.png: has no calibration", "--calib"});
  succeeds(
      "predict old loose/frames --out given --calib roads/calib/001.txt --denorm "
      "roads/denorm/001.txt");
  EXPECT_EQ(file("given/a.txt"), file("all/001.txt"));
  fails(2, "predict old loose/frames --out level --calib roads/calib/001.txt",
        {"no ground plane", "tilted cameras", "--denorm"});
  folder_.write("level.txt", "0 -1 0 0");
  succeeds("predict old loose/frames --out level --calib roads/calib/001.txt --denorm level.txt");
  EXPECT_NE(file("level/a.txt"), file("all/001.txt"));

  fs::remove(folder_ / "roads/calib/002.txt");
  fails(2, "predict old roads --out some",
        {"calib/002.txt: is missing", "003.png: wrote", "1 of 6"});
  fails(2, "predict old roads --out all", {"already holds"});
  for (const char* part : {"label_2", "calib", "denorm"})
    fails(2, fmt::format("predict old roads --overwrite --out roads/{}", part),
          {"is part of a data set"});
  fails(2, "predict old roads --out x --box 1,1,9,9", {"--box: is only for star"});
  fails(2,
        fmt::format("predict {} roads/image_2 --out x --calib roads/calib",
                    (test_files() / "format-1/star").string()),
        {"--calib: is only for monouni"});
}

TEST_F(MonouniCommands, NestedUnlistedAndTurnedFramesAreAllScored) {
  const Json before = json_of("evaluate old --data roads --set metric.classes=[pedestrian,car]");
  EXPECT_EQ(before["ap3d_of"]["class"], "car");
  succeeds("predict old roads --out flat");
  for (const char* name :
       {"image_2/001.png", "calib/001.txt", "denorm/001.txt", "label_2/001.txt"}) {
    const fs::path path = folder_ / "roads" / name;
    fs::create_directory(path.parent_path() / "day");
    fs::rename(path, path.parent_path() / "day" / path.filename());
  }
  folder_.write("roads/ImageSets/train.txt", "000\nday/001");
  folder_.write("roads/image_2/002.png",
                png_of(read_photograph(folder_ / "roads/image_2/002.png").picture, 3));
  EXPECT_THAT(succeeds("check monouni --data roads").err, HasSubstr("and that are left out: 2"));
  EXPECT_THAT(succeeds("evaluate old --data roads").err,
              mentions({"002: made upright", "data.frame=stored"}));
  const Json after = json_of(
      "evaluate old --data roads --set data.frame=stored --set metric.classes=[pedestrian,car]");
  EXPECT_EQ(after["classes"], before["classes"]);
  succeeds("predict old roads --out nested --set data.frame=stored");
  for (const std::string name : {"/001.txt", "/002.txt"})
    EXPECT_EQ(file("nested" + name), file("flat" + name));
  fails(2, "predict old roads/image_2/day --overwrite --out roads/label_2/day",
        {"is part of a data set"});
}

TEST_F(MonouniCommands, CheckAndTrainNameTheFileAndTheLine) {
  EXPECT_EQ(json_of("check monouni --data roads")["plan"]["targets"].dump(),
            R"({"car":8,"big_vehicle":0,"pedestrian":4,"cyclist":0})");
  EXPECT_THAT(
      succeeds("check monouni --data roads --set network.slots=2 --set depth.focal=[9000,9000]")
          .err,
      mentions({"more than 2 objects", "in no depth bin"}));
  fs::remove(folder_ / "roads/calib/001.txt");
  folder_.write("roads/label_2/002.txt", "\ncar 0 0 1.2");
  for (const char* command : {"check monouni --data roads", "train monouni --data roads --out run"})
    fails(2, command,
          {"2 problems", "train.txt, line 2: roads/calib/001.txt: is missing",
           "label_2/002.txt, line 2: has 4 values"});
  EXPECT_FALSE(fs::exists(folder_ / "run"));
  fails(2, "check monouni --data roads --set network.size=[100,64]", {"multiple of 32"});
  fails(2, "check monouni --data roads --set classes=[[car,van],van]", {"\"van\" only once"});
  EXPECT_EQ(json_of(fmt::format("bench monouni --shape 2,3,32,64 --classes 3 --steps 2 {}",
                                kNarrow))["shape"]
                .dump(),
            "[2,3,32,64]");
}

}  // namespace
}  // namespace ingot::test
