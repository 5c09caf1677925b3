// STAR through the program, on drawn faces.
#include "io/image/photograph.h"
#include "models/model_file.h"
#include "tests/launcher/commands.h"
#include "tests/support/faces.h"
#include "tests/support/oracle.h"
#include "tests/support/targets.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace {

class StarCommands : public Commands {
 protected:
  StarCommands() {
    write_faces(folder_, "faces", 40);
    folder_.write(
        "small.yaml",
        "network: {size: 32, levels: 2, channels: 32}\nbatch_size: 7\nmetric: {between: [0, 1]}\n"
        "landmarks: {flip_pairs: [[0, 1], [3, 4]], edges: [0-1, [2-4, 2]]}\n");
  }

  static std::string star(const std::string& more) {
    return "train star-tiny -c small.yaml " + more;
  }
  // With two stacks, and point and edge maps.
  static std::string whole(const std::string& more) {
    return star(
        "--data faces --set network.attention=true --set network.stacks=2 --set "
        "schedule.curve=constant " +
        more);
  }
  std::vector<double> tensors_of(const std::string& run, const std::string& prefix) const {
    std::vector<double> all;
    for (const auto& [name, tensor] :
         under_prefix(read_model(folder_ / run / "last.safetensors").training_tensors, prefix))
      std::ranges::copy(as_doubles(tensor), std::back_inserter(all));
    return all;
  }
  // The mean distance to the truth, in pixels.
  double error_in(const std::string& name, const Points& truth, size_t face = 0) const {
    const Json points = Json::parse(file(name)).at("faces").at(face).at("points");
    double sum = 0;
    for (size_t i = 0; i < truth.size(); ++i)
      sum += std::hypot(points[i][0].get<double>() - truth[i].x,
                        points[i][1].get<double>() - truth[i].y);
    return sum / double(truth.size());
  }
};

TEST_F(StarCommands, TrainsScoresAndPredictsInThePhotographsPixels) {
  // Only their colours tell the dots apart.
  succeeds(
      star("--data faces --out run --steps 1500 --set validate_every=10 --set augmentation.grey=0 "
           "--set augmentation.occlusion=0"));
  const Json scores = json_of("evaluate run --data faces --split val");
  EXPECT_EQ(scores.at("cases").size(), 4);
  EXPECT_LT(scores.at("nme"), 0.07);
  double best = INFINITY;
  for (const Json& record : log_of("run"))
    best = std::min(
        {best, record.value("validation_nme", 1.0), record.value("validation_ema_nme", 1.0)});
  EXPECT_NEAR(scores.at("nme"), best, 1e-5);
  EXPECT_THAT(file("run/report.html"), mentions({"The worst faces", "within an NME",
                                                 "chosen for their score on", "data:image/png"}));

  // The same faces, twice the size and side by side.
  const std::array faces{DrawnFace(100), DrawnFace(101)};
  Picture pair{224, 96, std::vector<Colour>(size_t{224} * 96)};
  for (int i = 0; i < 224 * 96; ++i)
    pair.pixels[i] = faces[i % 224 / 112].picture.pixels[i / 224 / 2 * 56 + i % 112 / 2];
  std::array<Points, 2> truth;
  std::string boxes;
  for (int f = 0; f < 2; ++f) {
    for (const auto& [x, y] : faces[f].points)
      truth[f].push_back({2 * x + 0.5F + 112 * float(f), 2 * y + 0.5F});
    const auto [centre, side] = square_around(truth[f]);
    boxes += fmt::format(" --box {},{},{},{}", centre.x - side / 2, centre.y - side / 2,
                         centre.x + side / 2 + 4, centre.y + side / 2);
  }
  folder_.write("new/pair.JPG", jpeg_of(pair));
  succeeds("predict run new --out boxed" + boxes);
  EXPECT_THAT(names_in("boxed"),
              testing::ElementsAre("pair.json", "pair.overlay.png", "pair_1.pts", "pair_2.pts"));
  for (const int f : {0, 1}) EXPECT_LT(error_in("boxed/pair.json", truth[f], f), 3.5);
  EXPECT_LT(
      error_in("boxed/pair.json",
               read_faces(folder_ / "boxed/pair_2.pts", FaceFormat::pts, 1).faces.at(0).points, 1),
      2e-3);
  const Json ellipse = Json::parse(file("boxed/pair.json"))["faces"][0]["ellipses"][2];
  EXPECT_TRUE(ellipse["minor"] > 0 && ellipse["minor"] <= ellipse["major"] && ellipse["major"] < 15)
      << ellipse;
  EXPECT_EQ(read_photograph(folder_ / "boxed/pair.overlay.png").picture.width, 224);
  fails(2, "predict run new --out boxed" + boxes, {"already holds", "--overwrite"});
  fails(2, "predict run new --out other --box 5,5,5,9", {"no size"});
  fails(2, "predict run new --out other --box 500,500,520,520", {"outside its image"});

  // With all the points given, the crop is the one that was scored.
  succeeds("predict run faces --faces faces --out given");
  const Json one = json_of("evaluate run --data faces --split all").at("cases").at(3);
  const Points points = DrawnFace(3).points;
  EXPECT_NEAR(error_in("given/face_03.json", points) /
                  std::hypot(points[0].x - points[1].x, points[0].y - points[1].y),
              one.at("nme"), 1e-4);
  write_faces(folder_, "faces/other", 1, 3);
  succeeds("predict run faces/face_03.png --faces faces --out own");
  EXPECT_EQ(Json::parse(file("own/face_03.json")).at("faces").size(), 1);
  fails(2, "predict run faces --out faces --overwrite", {"face_00.pts", "would replace it"});
  succeeds("predict run faces/face_03.png --out alone");
  EXPECT_LT(error_in("alone/face_03.json", points), 2.5);
  EXPECT_GT(Json::parse(file("alone/face_03.json"))["faces"][0]["confidence"], 0.4);

  // A result with fewer faces leaves none of the earlier one's behind.
  folder_.write("boxed/pair_3.pts", "mine");
  folder_.write("new/pair.JPG",
                jpeg_of({224, 96, std::vector(size_t{224} * 96, Colour{60, 60, 60})}));
  EXPECT_THAT(succeeds("predict run new --out boxed --overwrite").err, mentions({"has no face"}));
  EXPECT_EQ(Json::parse(file("boxed/pair.json")).at("faces"), Json::array());
  EXPECT_THAT(names_in("boxed"),
              testing::ElementsAre("pair.json", "pair.overlay.png", "pair_3.pts"));
  succeeds("predict run new --out whole --set prediction.detect=false");
  EXPECT_LT(Json::parse(file("whole/pair.json"))["faces"][0]["confidence"], 0.2);
}

TEST_F(StarCommands, TwoRanksMatchOneAndHoldTheSameBits) {
  // With Adam, the first moment after one step is a tenth of that step's gradient.
  succeeds(whole("--out one --steps 1 --devices cpu"));
  succeeds(whole("--out two --steps 1 --devices cpu,cpu"));
  const auto gradient = [&](const char* run) { return tensors_of(run, "optimizer.first_moment."); };
  fmt::print("gradient error {:.2g}\n", relative_error(gradient("two"), gradient("one")));
  EXPECT_TRUE(close(gradient("two"), gradient("one"), 1e-3));
  EXPECT_TRUE(close(tensors_of("two", "optimizer.average."),
                    tensors_of("one", "optimizer.average."), 1e-5));
  EXPECT_NEAR(log_of("two").back().at("validation_ema_nme"),
              log_of("one").back().at("validation_ema_nme"), 1e-4);
  EXPECT_THAT(succeeds(whole("--out ten --steps 10 --devices cpu,cpu")).err,
              mentions({"all 2 ranks hold the same weights"}));
  EXPECT_THAT(succeeds(whole("--out few --steps 1 --devices cpu,cpu,cpu --batch_size 2")).err,
              mentions({"3 faces in place of 2"}));
}

TEST_F(StarCommands, TheEmulatedGpuTakesTheCpusFirstStep) {
  if (const std::string why = Target{Target::Kind::emulated_gpu, DType::f32}.why_absent();
      !why.empty())
    GTEST_SKIP() << why;
  succeeds(whole("--out cpu --steps 1 --devices cpu"));
  succeeds(whole("--out gpu --steps 1 --devices 0,1 --set run.precision=float32"),
           {.emulated_gpus = true});
  EXPECT_TRUE(close(tensors_of("gpu", "optimizer.first_moment."),
                    tensors_of("cpu", "optimizer.first_moment."), 1e-3));
  succeeds(whole("--out bf16 --steps 1 --devices 0"), {.emulated_gpus = true});
  EXPECT_NEAR(log_of("bf16").back().at("loss").get<double>() /
                  log_of("cpu").back().at("loss").get<double>(),
              1, 1e-2);
}

TEST_F(StarCommands, AResumedRunEndsWithTheSameBits) {
  succeeds(whole("--out whole --steps 13"));
  succeeds(whole("--out broken --steps 5"));
  succeeds(whole("--out broken --steps 13 --resume"));
  EXPECT_TRUE(file("broken/model.safetensors") == file("whole/model.safetensors"));
  EXPECT_EQ(tensors_of("broken", ""), tensors_of("whole", ""));
  folder_.write("faces/face_07.pts", to_pts_text(DrawnFace(8).points, 1));
  fails(2, whole("--out broken --steps 14 --resume"), {"other data"});
}

TEST_F(StarCommands, EveryProblemIsReportedTogetherByFileAndLine) {
  const auto row = [](const std::string& image, const Points& points) {
    return tsv_row(image, points) + "\r\n";
  };
  const Points points = DrawnFace(0).points;
  const std::string jpeg = jpeg_of(DrawnFace(0).picture);
  folder_.write("bad/good.jpg", jpeg);
  folder_.write("bad/corrupt.jpg", jpeg.substr(0, jpeg.size() / 2));
  Points far = points;
  for (Point2& point : far) point.x += 500;
  folder_.write("bad/train.tsv", "path\tfive\tpoints\tscale\tx\ty\r\n" + row("good.jpg", points) +
                                     row("good.jpg", {points.begin(), points.end() - 1}) +
                                     row("absent.jpg", points) + "\r\n" +
                                     row("corrupt.jpg", points) +
                                     row("good.jpg", Points(5, {9, 9})) + row("good.jpg", far));
  for (const char* command : {"train star-tiny --data bad --out run", "check star --data bad"}) {
    fails(2, command,
          {"5 problems", "train.tsv, line 3: has a wrong point count",
           "train.tsv, line 4: its image is missing",
           "train.tsv, line 6: bad/corrupt.jpg: cannot be decoded",
           "train.tsv, line 7: has a box of no size", "train.tsv, line 8: lies outside"});
  }
  fails(2, "train star --data data --out run", {"holds no faces"});
  fails(2, "train star --data faces --out run --data_definition WFLW", {"5 points", "WFLW has 98"});
}

TEST_F(StarCommands, UpstreamsFlagsTrainAndTest) {
  const auto row = [&](int i) {
    Points points;
    for (int p = 0; p < 29; ++p)
      points.push_back(
          {DrawnFace(i).points[p % 5].x, DrawnFace(i).points[p % 5].y + float(p) / 10});
    folder_.write(fmt::format("images/COFW/set/{}.png", i), to_png(DrawnFace(i).picture));
    return tsv_row(fmt::format("./rawImages/set\\{}.png", i), points) + "\n";
  };
  folder_.write("annotations/COFW/train.tsv", row(0) + row(1) + row(2) + row(3));
  folder_.write("annotations/COFW/test.tsv", row(4) + row(5));
  folder_.write("annotations/COFW/test_hard.tsv", row(5));
  folder_.write("annotations/WFLW/train.tsv", "not read");
  const std::string common =
      "train star-tiny --device_ids=-1 --image_dir=images --annot_dir=annotations "
      "--data_definition=COFW ";
  succeeds(common +
           "--mode=train --config_name alignment --ckpt_dir out --steps 2 --batch_size 4 "
           "--val_batch_size 1 --learn_rate 0.01 --width 32 "
           "--height 32 --loss_func STARLoss --star_w 2 --star_dist wing --norm_type ocular "
           "--train_num_workers 16 --val_num_workers 16");
  const fs::path run = visible_entries(folder_ / "out/COFW").at(0);
  const Json settings = read_document(run / "config.yaml");
  EXPECT_EQ(settings["optimizer"]["learning_rate"], 0.01);
  EXPECT_EQ(settings["loss"]["distance"], "wing");
  EXPECT_EQ(read_model(run / "model.safetensors").description["landmarks"]["between"],
            Json::parse("[[8], [9]]"));

  const std::string test =
      common + "--mode test --batch_size 9 --pretrained_weight " + (run / "model.pkl").string();
  EXPECT_THAT(succeeds(test).out, mentions({"nme: ", "cases: 2"}));
  EXPECT_THAT(succeeds(test + " --test_file test_hard.tsv").out, mentions({"cases: 1"}));
  fs::rename(folder_ / "images", folder_ / "moved");
  succeeds("train star-tiny --resume --data annotations/COFW --set data.images=moved --out " +
           run.string());
  fs::rename(folder_ / "moved", folder_ / "images");
  fs::remove(folder_ / "images/COFW/set/0.png");
  EXPECT_THAT(succeeds(test + " --test_file annotations/COFW/test_hard.tsv").out,
              mentions({"cases: 1"}));
  folder_.write("annotations/COFW/test_empty.tsv", "");
  EXPECT_THAT(succeeds(test).err, mentions({"left out", "test_empty.tsv"}));
  fails(2, test + " --test_file absent.tsv", {"absent.tsv"});
  fails(2, common + "--mode test", {"--pretrained_weight"});
  fails(2, common + "--out x --star_dist wing", {"--star_dist", "smoothl1, l1, l2"});
  fails(2, common + "--out x --set optimizer.method=rmsprop", {"sgd, adam"});
  fails(2, training("--out x --learn_rate 1"), {"--learn_rate", "unet-tiny"});

  // On other points, all but the head is taken over.
  EXPECT_THAT(succeeds("train star-tiny --data faces --out tuned --steps 1 --learn_rate 0 --width "
                       "32 --pretrained " +
                       run.string())
                  .err,
              mentions({"out_heatmaps.0.conv.weight"}));
  const auto stem = [](const fs::path& path) {
    return read_model(path / "model.safetensors").weights.at("pre.0.conv.weight");
  };
  EXPECT_TRUE(stem(folder_ / "tuned") == stem(run));
}

TEST_F(StarCommands, PretrainedWeightGoesOnWhereItsCheckpointStopped) {
  succeeds(whole("--out unbroken --steps 8"));
  succeeds(whole("--out first --steps 3"));
  succeeds(whole("--out second --steps 8 --pretrained_weight first/last.safetensors"));
  EXPECT_EQ(tensors_of("second", "optimizer."), tensors_of("unbroken", "optimizer."));
  EXPECT_THAT(succeeds(whole("--out best --steps 8 --pretrained_weight first")).err,
              mentions({"from step 3 of 8, with a new optimizer"}));
  fails(2, whole("--out done --steps 3 --pretrained_weight first"), {"has done 3", "--pretrained"});
}

TEST_F(StarCommands, BenchTimesAStep) {
  const Json result = json_of("bench star --shape 2,3,64,64 --set network.channels=16 --steps 1");
  EXPECT_EQ(result.at("classes"), 98);
  EXPECT_GT(result.at("loss"), 0);
  fails(2, "bench star --shape 2,3,100,100", {"--shape", "multiple of 64"});
}

TEST_F(StarCommands, ARunOfFormatOnePredictsAndResumes) {
  const fs::path stored = test_files() / "format-1";
  fs::copy(stored / "star", folder_ / "old");
  const std::string data = " --data " + (stored / "faces").string();
  EXPECT_NEAR(json_of("evaluate old --split val" + data).at("nme"),
              read_model(stored / "star/model.safetensors").description["best"]["validation_nme"],
              1e-4);
  succeeds("predict old faces/face_00.png --out points");
  EXPECT_THAT(succeeds("train star-tiny --out old --resume --steps 42" + data).err,
              mentions({"resuming from step 40"}));
}

TEST_F(StarCommands, LearnsRealFaces) {
  INGOT_REAL_DATA_OR_SKIP(data);
  succeeds("train star-tiny --out run --set data.hold_out=0.2 --set validate_every=5 --data " +
           (data / "faces/lfpw").string());
  // Guessing the mean shape gives 0.157.
  EXPECT_LT(json_of("evaluate run --split val --data " + (data / "faces/lfpw").string()).at("nme"),
            0.06);
  EXPECT_EQ(json_of("evaluate run --data " + (data / "faces/dlib").string()).at("cases").size(),
            43);
  EXPECT_EQ(json_of("check star --data " +
                    (data / "faces/wflw").string())["plan"]["landmarks"]["definition"],
            "WFLW");

  // With no boxes. The photographs hold the 43 faces above, and the roads none.
  fs::create_directory_symlink(fs::absolute(data), folder_ / "real");
  succeeds(
      "predict run real/faces/dlib real/kitti/training/image_2 real/rope3d/image_2 --out found");
  size_t faces = 0;
  for (const fs::path& result : visible_entries(folder_ / "found")) {
    if (result.extension() != ".json") continue;
    const Json found = read_document(result);
    const bool is_road = found.at("image").get<std::string>().find("image_2") != std::string::npos;
    EXPECT_EQ(found.at("faces").empty(), is_road) << result;
    faces += found.at("faces").size();
  }
  EXPECT_EQ(faces, 43);
  succeeds("predict run real/faces/lfpw/trainset/image_0001.jpg --out crop");
  const fs::path truth = data / "faces/lfpw/trainset/image_0001.pts";
  EXPECT_LT(
      error_in("crop/image_0001.json", read_faces(truth, FaceFormat::pts, 1).faces.at(0).points),
      6);
}

}  // namespace
}  // namespace ingot::test
