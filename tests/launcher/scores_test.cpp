// `evaluate` gives the score of what `predict` writes, scores anyone's masks, and tabulates both.
#include "io/image/photograph.h"
#include "models/diffusion/family.h"
#include "models/star/family.h"
#include "tests/launcher/commands.h"
#include "tests/support/oracle.h"

namespace ingot::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class PredictedFiles : public Commands {
 protected:
  PredictedFiles() { fs::create_directory_symlink(test_files() / "format-1", folder_ / "old"); }

  // Returns the Dice, once every metric has been found equal.
  double same_scores(const std::string& model, const std::string& data, const std::string& flags,
                     const std::string& of_predict = "", const std::string& of_masks = "") const {
    for (const char* old : {"scores", "masks"}) fs::remove_all(folder_ / old);
    const Json direct = json_of(
        fmt::format("evaluate {} --data {} --split all --out scores {}", model, data, flags));
    succeeds(
        fmt::format("predict {} {}/imagesTr --out masks {} {}", model, data, flags, of_predict));
    const Json of_files =
        json_of(fmt::format("evaluate --masks masks --labels {}/labelsTr {}", data, of_masks));
    for (const char* key : {"dice", "iou", "nsd", "hd95", "lesion_f1"})
      EXPECT_NEAR(direct.at(key).get<double>(), of_files.at(key).get<double>(), 1e-6) << key;
    return direct.at("dice");
  }
};

TEST_F(PredictedFiles, OfTheUnetScoreAsEvaluateSaysAlsoWhenSheared) {
  EXPECT_GT(same_scores("old/run", "old/data", ""), 0.2);
  fs::copy(folder_ / "old/data", folder_ / "tilted", fs::copy_options::recursive);
  for (const fs::path& path : files_under(folder_ / "tilted")) {
    if (!is_volume(path)) continue;
    Volume stored = read_volume(path);
    Geometry grid = stored.geometry();
    grid.axes[0] = unit({0, 0.3, 1});
    fs::remove(path);
    write_image(path.parent_path() / (volume_stem(path) + ".nrrd"), {grid}, stored.voxels);
  }
  EXPECT_GT(same_scores("old/run", "tilted", ""), 0.2);
}

TEST_F(PredictedFiles, OfAnRnetScoreAsEvaluateSaysWithItsClicks) {
  const std::string merged = "--set metric.merge_classes=true";
  EXPECT_GT(same_scores("old/rnet", "old/data", "--set clicks.smallest_error=1",
                        "--clicks scores/clicks", merged),
            0.2);
  EXPECT_THAT(file("scores/clicks/phantom_01.json"), HasSubstr("[["));
  succeeds("predict old/rnet old/data/imagesTr --out unclicked");
  EXPECT_NEAR(
      json_of("evaluate --masks unclicked --labels old/data/labelsTr " + merged)["dice"]
          .get<double>(),
      json_of("evaluate old/rnet --data old/data --split all")["dice_without_clicks"].get<double>(),
      1e-6);
}

TEST_F(PredictedFiles, OfPhtransScoreAsEvaluateSaysWithAndWithoutACoarseStage) {
  const double located = same_scores("old/phtrans", "old/data", "");
  ModelFile alone = read_model(folder_ / "old/phtrans/model.safetensors");
  alone.description.erase("coarse");
  write_model(folder_ / "alone.safetensors", alone);
  EXPECT_GT(located, 0.2);
  EXPECT_GT(same_scores("alone.safetensors", "old/data", "--set data.margin_mm=0"), 0.2);
}

TEST_F(PredictedFiles, OfStarScoreAsEvaluateSays) {
  ModelFile model = read_model(folder_ / "old/star/model.safetensors");
  model.description["framing"] = {{"side", 1.25}, {"offset", {0.05, 0}}};  // as a TSV gives
  write_model(folder_ / "framed.safetensors", model);
  const star::Scheme scheme = read_description<star::Description>(model).scheme;
  for (const std::string rounds : {"auto", "2"}) {
    const std::string flags = " --set prediction.refinements=" + rounds;
    succeeds(fmt::format("predict framed.safetensors old/faces --faces old/faces --out {}{}",
                         rounds, flags));
    double sum = 0;
    for (int i = 0; i < 5; ++i) {
      const auto points = [&](const std::string& place) {
        return read_faces(folder_ / place / fmt::format("face_{}.pts", i), FaceFormat::pts, 1)
            .faces.at(0)
            .points;
      };
      sum += star::face_error(points(rounds), points("old/faces"), scheme);
    }
    EXPECT_NEAR(
        json_of("evaluate framed.safetensors --data old/faces" + flags)["nme"].get<double>(),
        sum / 5, 1e-4);
  }
}

TEST_F(PredictedFiles, OfMonouniAreTheDetectionsThatEvaluateScores) {
  const Json scores = json_of("evaluate old/monouni --data old/roads --split all --out scores");
  succeeds("predict old/monouni old/roads --out found");
  int detections = 0;
  for (const Json& frame : scores["cases"]) {
    const std::string name = frame["name"].get<std::string>() + ".txt";
    EXPECT_EQ(file("found/" + name), file("scores/data/" + name));
    detections += frame["detected"].get<int>();
  }
  EXPECT_GT(detections, 0);
}

TEST_F(PredictedFiles, OfAnimeDiffusionScoreAsEvaluateSays) {
  const int size =
      read_model(folder_ / "old/diffusion/model.safetensors").description["network"]["size"];
  for (const char* part : {"condition", "reference"}) {
    for (const char* name : {"0.png", "1.png"}) {
      const Picture whole = read_photograph(folder_ / "old/artworks" / part / name).picture;
      Picture square{size, size};
      for (int i = 0; i < size * size; ++i)
        square.pixels.push_back(whole.pixels.at(i / size * whole.width + i % size));
      folder_.write(fs::path("art") / part / name, to_png(square));
    }
  }
  succeeds("predict old/diffusion art/condition --out coloured --set prediction.warp=true");
  double sum = 0;
  for (const char* name : {"0.png", "1.png"})
    sum += diffusion::psnr(read_photograph(folder_ / "coloured" / name).picture,
                           read_photograph(folder_ / "art/reference" / name).picture);
  EXPECT_NEAR(
      json_of("evaluate old/diffusion --data art --set data.warp=true")["psnr"].get<double>(),
      sum / 2, 1e-9);
}

class MaskScores : public Commands {
 protected:
  void write(const std::string& name, const std::vector<uint16_t>& row,
             bool reversed = false) const {
    Geometry grid{{1, 1, int(row.size())}};
    if (reversed) grid.origin[0] = double(row.size() - 1), grid.axes[2] = {-1, 0, 0};
    make_folder((folder_ / name).parent_path());
    write_mask(folder_ / name, {grid}, reversed ? std::vector(row.rbegin(), row.rend()) : row,
               /*replace=*/true);
  }

  static constexpr const char* kLine = "evaluate --masks read/masks --labels read/labels";
};

TEST_F(MaskScores, PairAnyFormatsAndOrdersOfAxes) {
  write("read/labels/Ann.nii.gz", {1, 1, 0, 1, 0, 7, 7, 0});
  write("read/masks/ann_0000.nrrd", {1, 0, 0, 0, 0, 7, 7, 7}, /*reversed=*/true);
  write("read/labels/=b,c.mha", {1, 1, 0, 0, 0, 0, 0, 0});
  write("read/masks/=b,c.nii", {1, 1, 0, 1, 0, 0, 0, 0});
  write("read/masks/spare.nii", {0, 0});
  const Outcome outcome = succeeds(kLine + std::string(" --json"));
  EXPECT_THAT(outcome.err, HasSubstr("no label for spare.nii"));
  const Json scores = Json::parse(outcome.out);
  EXPECT_DOUBLE_EQ(scores["classes"]["1"]["dice"].get<double>(), (0.5 + 0.8) / 2);
  EXPECT_DOUBLE_EQ(scores["dice"].get<double>(), (0.65 + 0.8) / 2);
  EXPECT_DOUBLE_EQ(scores["classes"]["1"]["lesion_precision"].get<double>(), 2 / 3.0);
  EXPECT_DOUBLE_EQ(scores["lesion_recall"].get<double>(), (2 / 3.0 + 1) / 2);
  // Two cases give three resamples: the first twice, one of each, and the second twice.
  EXPECT_EQ(scores["dice_ci95"], Json({0.65, 0.8}));
  EXPECT_EQ(
      json_of(kLine + std::string(" --set metric.lesion_iou=0.6"))["classes"]["1"]["lesion_tp"], 1);

  folder_.write("read/dataset.json", R"({"labels": {"background": 0, "@wall": 1, "cyst": 7}})");
  const std::string csv = succeeds(kLine + std::string(" --csv --out tables")).out;
  EXPECT_THAT(csv, mentions({"name,class,dice,iou,tp,fp,fn,", "\r\n\"'=b,c\",'@wall,0.8,",
                             "\r\n\"'=b,c\",cyst,,,0,0,0,", "\r\nAnn,cyst,0.8,"}));
  EXPECT_EQ(file("tables/scores.csv"), csv);
  EXPECT_THAT(file("tables/report.html"), mentions({"dice 0.7250", "spare.nii", "dice/cyst"}));
  EXPECT_THAT(succeeds(kLine).out,
              mentions({"dice: 0.725\n", "\ncyst       1  0.8000  0.6667", "\nAnn   0.6500"}));
}

TEST_F(MaskScores, RefuseWhatIsMissingOrDoesNotFit) {
  for (const char* name : {"a", "b", "c"})
    write(fmt::format("read/labels/{}.nii", name), {0, 1, 0});
  write("read/masks/a.nii", {0, 1, 0, 0});
  write("read/masks/c.nii", {0, 2, 0});
  fails(2, kLine, {"labels/b.nii: has no mask"});
  write("read/masks/b.nii", {0, 1, 0});
  write("read/masks/B.mha", {0, 1, 0});
  fails(2, kLine, {"both masks of b"});
  fs::remove(folder_ / "read/masks/B.mha");
  folder_.write("read/labels/dataset.json", R"({"labels": {"organ": 1}})");
  fails(2, kLine, {"2 problems", "a.nii: does not lie on the grid", "c.nii: holds values"});
  fails(2, "evaluate --masks read/masks", {"--labels"});
  fails(2, kLine + std::string(" --data data"), {"--data"});
}

TEST_F(MaskScores, WithNoForegroundThereIsNoDice) {
  for (const char* name : {"read/labels/a.nii", "read/masks/a.nii"}) write(name, {0, 0});
  const Json scores = json_of(kLine);
  for (const char* key : {"dice", "dice_ci95", "flare_dice", "lesion_f1"})
    EXPECT_TRUE(scores.at(key).is_null()) << key;
  EXPECT_THAT(succeeds(kLine).err, HasSubstr("dice undefined"));
}

TEST_F(MaskScores, AreATaskOfAPipeline) {
  for (const char* name : {"read/labels/a.nii", "read/masks/a.nii"}) write(name, {0, 1});
  folder_.write("tasks.yaml", "- {evaluate: [], masks: read/masks, labels: read/labels}");
  EXPECT_THAT(succeeds("run tasks.yaml").out, HasSubstr("dice: 1"));
  write("read/masks/a.nii", {1, 0});
  EXPECT_THAT(succeeds("run tasks.yaml").out, HasSubstr("dice: 0"));
}

TEST_F(Commands, TheReportLeadsWithTheResultAndKeepsWarningsAcrossAResume) {
  folder_.write("data/imagesTr/notes.docx", "");
  succeeds(training("--out run --steps 1"));
  fs::remove(folder_ / "data/imagesTr/notes.docx");
  EXPECT_THAT(succeeds(training("--out run --steps 2 --resume")).err, Not(HasSubstr("notes.docx")));
  EXPECT_THAT(file("run/report.html"),
              testing::ContainsRegex("on the held-out cases.*Warnings.*notes.docx.*All cases"));
}

}  // namespace
}  // namespace ingot::test
