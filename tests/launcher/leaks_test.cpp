// Each way in which training data could get into a held-out figure, on each family.
#include "io/image/photograph.h"
#include "models/model_file.h"
#include "tests/launcher/commands.h"
#include "tests/support/artworks.h"
#include "tests/support/dicom.h"
#include "tests/support/faces.h"
#include "tests/support/oracle.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

enum class DataKind : uint8_t { volumes, faces, frames, pictures };

struct LeakRow {
  std::string name;
  DataKind kind;
  std::string recipe;  // with the flags that make it small
  std::string later_stage = {}, stage_flag = {};
};

void PrintTo(const LeakRow& row, std::ostream* out) { *out << row.name; }  // NOLINT

const std::vector<LeakRow>& leak_rows() {
  static const std::string phtrans = " -c small.yaml --set fold=0";
  static const std::vector<LeakRow> rows{
      {"unet", DataKind::volumes,
       "unet-tiny --set prediction.mirror=false --set validation_batches=0"},
      {"deepigeos", DataKind::volumes, "pnet --set network.width=4", "rnet --set network.width=4",
       "--pnet"},
      {"phtrans", DataKind::volumes, "phtrans-coarse" + phtrans, "phtrans-fine" + phtrans,
       "--coarse"},
      {"star", DataKind::faces, "star-tiny --set network.size=32 --set network.channels=8"},
      {"monouni", DataKind::frames,
       "monouni --set network.size=[96,64] --set network.channels=[8,8,8,8,8,8] --set "
       "network.head_channels=12 --set network.slots=6"},
      {"diffusion", DataKind::pictures, kTiniestDiffusion}};
  return rows;
}

struct PlacedCase {
  enum Side : uint8_t { trained, held_out, both, unassigned };

  std::string name;
  int contents;  // cases with the same number are copies
  Side side = trained;
  bool disguised = false;  // stored in another way, which decodes to the same image
};
using enum PlacedCase::Side;

class LeakData : public Commands {
 protected:
  LeakData() {
    folder_.write("small.yaml",
                  "network: {size: [8, 8, 8], window: [2, 2, 2], features: 8, strides: [[2, 2, "
                  "2]], convolution_only_stages: 1, heads: [2]}\nsamples_per_epoch: 8\n");
  }

  void write_data(DataKind kind, const fs::path& data, const std::vector<PlacedCase>& cases) const {
    std::array<std::vector<std::string>, 2> lists;  // for training, and held out
    for (const PlacedCase& one : cases) {
      const std::string entry = kind == DataKind::volumes  ? write_scan(data, one)
                                : kind == DataKind::faces  ? write_face(data, one)
                                : kind == DataKind::frames ? write_frame(data, one)
                                                           : write_picture(data, one);
      if (one.side != held_out) lists[0].push_back(entry);
      if (one.side == held_out || one.side == both) lists[1].push_back(entry);
    }
    const auto write_list = [&](const char* name, int side) {
      if (!lists.at(side).empty())
        folder_.write(data / name, fmt::format("{}\n", fmt::join(lists.at(side), "\n")));
    };
    if (kind == DataKind::faces) write_list("train.tsv", 0), write_list("val.tsv", 1);
    if (kind == DataKind::frames)
      write_list("ImageSets/train.txt", 0), write_list("ImageSets/val.txt", 1);
    if (kind != DataKind::volumes) return;
    folder_.write(data / "dataset.json",
                  R"({"channel_names": {"0": "MRI"}, "labels": {"organ": 1, "lesion": 2}})");
    if (!lists[1].empty()) {
      folder_.write(data / "splits_final.json",
                    Json::array({{{"train", lists[0]}, {"val", lists[1]}}}).dump());
    }
  }

  std::vector<std::string> names_in_split(const std::string& run, const char* side) const {
    return Json::parse(file(run + "/split.json")).at(side);
  }

 private:
  static std::string png_for(Picture picture, const PlacedCase& one) {
    if (one.disguised) std::ranges::reverse(picture.pixels);
    return png_of(picture, one.disguised ? 3 : 0);
  }

  std::string write_scan(const fs::path& data, const PlacedCase& one) const {
    Phantom phantom = make_phantom(one.contents, 10);
    if (one.disguised) {
      std::ranges::reverse(phantom.image);
      std::ranges::reverse(phantom.labels);
      for (Vector3& axis : phantom.header.geometry.axes) axis = difference({}, axis);
    }
    const std::string ending = one.disguised ? ".nrrd" : ".nii.gz";
    for (const char* part : {"imagesTr", "labelsTr"}) make_folder(folder_ / data / part);
    write_image(folder_ / data / "imagesTr" / (one.name + "_0000" + ending), phantom.header,
                phantom.image);
    write_mask(folder_ / data / "labelsTr" / (one.name + ending), phantom.header, phantom.labels);
    return one.name;
  }

  std::string write_face(const fs::path& data, const PlacedCase& one) const {
    DrawnFace face(one.contents);
    folder_.write(data / (one.name + ".png"), png_for(face.picture, one));
    for (Point2& point : face.points) point.x += one.disguised ? 0.7F : 0;  // another annotator's
    return tsv_row(one.name + ".png", face.points);
  }

  std::string write_frame(const fs::path& data, const PlacedCase& one) const {
    const fs::path roads = test_files() / "format-1/roads";
    const std::string stored = fmt::format("{:03}", one.contents);
    folder_.write(data / "image_2" / (one.name + ".png"),
                  png_for(read_photograph(roads / "image_2" / (stored + ".png")).picture, one));
    for (const char* part : {"calib", "denorm", "label_2"})
      folder_.write(data / part / (one.name + ".txt"),
                    contents_of(roads / part / (stored + ".txt")));
    return one.name;
  }

  std::string write_picture(const fs::path& data, const PlacedCase& one) const {
    folder_.write(data / (one.side == held_out ? "val" : "") / (one.name + ".png"),
                  png_for(drawn_artwork(one.contents), one));
    return one.name;
  }
};

class Leaks : public LeakData, public testing::WithParamInterface<LeakRow> {
 protected:
  void write(const fs::path& data, const std::vector<PlacedCase>& cases) const {
    write_data(GetParam().kind, data, cases);
  }
  static std::string train(const std::string& more, const std::string& recipe = GetParam().recipe) {
    return fmt::format("train {} --steps 1 {}", recipe, more);
  }
  void is_refused(const std::string& flags, const std::vector<std::string>& parts,
                  const std::string& recipe = GetParam().recipe) const {
    fails(2, fmt::format("check {} {}", recipe, flags), parts);
    fails(2, train("--out refused " + flags, recipe), parts);
    EXPECT_FALSE(fs::exists(folder_ / "refused"));
  }
  static std::string scored_names(const Json& scores) {
    std::string names;
    for (const auto& [key, one] : scores.at("cases").items())
      names += (one.contains("name") ? one["name"].get<std::string>() : key) + ' ';
    return names;
  }
};

TEST_P(Leaks, ACaseOnBothSidesIsRefused) {
  write("copied", {{"ann", 0}, {"bob", 1}, {"cat", 2, held_out}, {"dan", 1, held_out, true}});
  is_refused("--data copied", {"copies", "dan", "(of bob"});
  if (GetParam().kind == DataKind::pictures) return;  // a picture lies in one folder
  write("twice", {{"ann", 0}, {"bob", 1, both}, {"cat", 2, held_out}});
  is_refused("--data twice", {"both trained on and held out: bob"});
}

TEST_P(Leaks, ASplitThatIngotMakesKeepsCopiesTogether) {
  if (GetParam().kind == DataKind::frames) GTEST_SKIP() << "MonoUNI makes no split of its own";
  std::vector<PlacedCase> cases;
  for (int i = 0; i < 6; ++i)
    cases.push_back({fmt::format("n{}_of{}", i, i % 3), i % 3, unassigned, i >= 3});
  write("pairs", cases);
  succeeds(train("--data pairs --out run"));
  const std::vector<std::string> held = names_in_split("run", "val");
  ASSERT_EQ(held.size(), 2);
  EXPECT_EQ(held[0].substr(2, 4), held[1].substr(2, 4));
  EXPECT_EQ(names_in_split("run", "train").size(), 4);
}

TEST_P(Leaks, NoModelIsBuiltOnOneThatTrainedOnItsHeldOutCases) {
  write("first", {{"ann", 0}, {"bob", 1}, {"cat", 2, held_out}});
  write("second", {{"dan", 3}, {"eve", 4}, {"cat", 2, held_out}});
  write("third", {{"dan", 3}, {"eve", 4}, {"renamed", 1, held_out, true}});
  succeeds(train("--data first --out a"));
  EXPECT_THAT(succeeds(train("--data second --out b --pretrained a")).err,
              Not(HasSubstr("does not record")));
  // Only `a` saw the case, and `b` came from it.
  const std::vector<std::string> parts{"b/model.safetensors: trained on", "renamed",
                                       "hold out the"};
  is_refused("--data third --pretrained b", parts);
  EXPECT_EQ(json_of("evaluate b --data first")["left_out"], 2);

  const auto& [name, kind, recipe, later_stage, flag] = GetParam();
  if (later_stage.empty()) return;
  is_refused(fmt::format("--data third {} b", flag), parts, later_stage);
  succeeds(train(fmt::format("--data second --out c {} b", flag), later_stage));
  EXPECT_EQ(json_of("evaluate c --data first")["left_out"], 2);
  if (flag != "--coarse") return;
  succeeds(train("--data third --out alone", later_stage));
  fails(2, "evaluate alone --data third --split val --coarse b", {"b/model", "trained on renamed"});
  fails(2, train("--data third --out alone --resume --coarse b", later_stage), parts);
}

TEST_P(Leaks, EvaluateKnowsCasesByTheirContents) {
  write("own", {{"ann", 0}, {"bob", 1}, {"cat", 2, held_out}});
  write("mixed", {{"xia", 0, trained, true}, {"yan", 2, trained, true}, {"ann", 3}, {"cat", 1}});
  write("seen", {{"ann", 0}, {"bob", 1}});
  succeeds(train("--data own --out run"));
  fs::copy(folder_ / "run/model.safetensors", folder_ / "alone.safetensors");
  for (const std::string model : {"run", "alone.safetensors"}) {
    const Outcome outcome = succeeds("evaluate " + model + " --data mixed --json");
    const Json unseen = Json::parse(outcome.out);
    EXPECT_THAT(outcome.err, HasSubstr("the model trained on them: 2"));
    EXPECT_THAT(scored_names(unseen), mentions({"yan", "ann"}));
    EXPECT_EQ(unseen["cases"].size(), 2);
    EXPECT_EQ(unseen["training_cases"], 0);
    const Json validation = json_of("evaluate " + model + " --data own --split val");
    EXPECT_THAT(scored_names(validation), testing::MatchesRegex("[val/]*cat[^ ]* "));
  }
  if (GetParam().kind != DataKind::frames) {  // MonoUNI looks only in the data's own list
    EXPECT_THAT(scored_names(json_of("evaluate run --data mixed --split val")),
                testing::MatchesRegex("yan[^ ]* "));
    fails(2, "evaluate run --data seen --split val", {"lacks 1 of the 1"});
  }
  const Outcome all = succeeds("evaluate run --data mixed --split all --json");
  EXPECT_THAT(all.err, HasSubstr("includes training cases: 2 of the 4"));
  EXPECT_EQ(Json::parse(all.out)["training_cases"], 2);
  fails(2, "evaluate run --data seen", {"trained on all 2", "--split all"});
}

TEST_P(Leaks, NoModelFileOrExportHoldsANameOrAPath) {
  write("CLINIC", {{"DOE_JANE", 0}, {"DOE_JOHN", 1}, {"DOE_JUDY", 2, held_out}});
  const auto& [name, kind, recipe, later_stage, flag] = GetParam();
  const std::map<std::string, std::string> paths{
      {"unet", "--set data.splits=CLINIC/splits_final.json"},
      {"deepigeos", "--set run.save_validation_masks=true"},
      {"phtrans",
       "--set data.pseudo_images=CLINIC2/imagesTr --set "
       "data.pseudo_labels=CLINIC2/labelsTr"},
      {"star", "--set data.images=CLINIC --set data.validation=CLINIC/val.tsv"},
      {"monouni", "--set data.name=CLINIC --set run.snapshot_every=1 --set run.mfast_name=m"},
      {"diffusion", "--set run.snapshot_every=1"}};
  write("CLINIC2", {{"DOE_JACK", 3}});
  const std::string flags = "--data CLINIC " + paths.at(name);
  succeeds(train(flags + " --out CLINIC_first"));
  const std::string last = later_stage.empty() ? recipe : later_stage;
  succeeds(train(
      fmt::format("{} --out out/run {} CLINIC_first", flags, flag.empty() ? "--pretrained" : flag),
      last));
  // The run folder's config.yaml has the paths that resuming needs.
  succeeds(fmt::format("train {} --steps 2 --data CLINIC --out out/run --resume", last));
  succeeds("export out/run --out out/export --samples");
  int searched = 0;
  for (const fs::path& path : files_under(folder_ / "out")) {
    if (path.extension() != ".safetensors" && path.extension() != ".onnx") continue;
    for (const std::string& secret : {std::string("DOE_"), {"CLINIC"}, folder_.path().string()})
      EXPECT_EQ(contents_of(path).find(secret), std::string::npos) << path << " holds " << secret;
    ++searched;
  }
  EXPECT_GE(searched, 4);
  EXPECT_THAT(file("out/run/split.json"), mentions({"DOE_JANE", "DOE_JUDY"}));
}

INSTANTIATE_TEST_SUITE_P(Families, Leaks, testing::ValuesIn(leak_rows()),
                         [](const auto& row) { return row.param.name; });

class PatientLeaks : public Leaks {};

TEST_P(PatientLeaks, FoldsAndScoresKeepEachPatientOnOneSide) {
  std::vector<PlacedCase> cases;
  for (int i = 0; i < 6; ++i)
    cases.push_back({fmt::format("sub-{}_ses-{}", i / 2, i % 2), i, unassigned});
  write("bids", cases);
  succeeds(train("--data bids --out run"));
  const std::vector<std::string> held = names_in_split("run", "val");
  ASSERT_EQ(held.size(), 2);
  EXPECT_EQ(held[0].substr(0, 5), held[1].substr(0, 5));

  write("bids", {{names_in_split("run", "train")[0].substr(0, 5) + "_ses-later", 6, unassigned}});
  const Json scores = json_of("evaluate run --data bids");
  EXPECT_EQ(scores["left_out"], 5);
  EXPECT_TRUE(scores["dice_ci95"].is_null()) << "one patient gives no interval";

  write("listed", {{"patient001_frame01", 0}, {"patient001_frame12", 1, held_out}});
  is_refused("--data listed",
             {"patient001_frame12 (with patient001_frame01)", "data.patient=none"});
  succeeds(fmt::format("check {} --data listed --set data.patient=none", GetParam().recipe));
}

INSTANTIATE_TEST_SUITE_P(Volumes, PatientLeaks,
                         testing::ValuesIn(leak_rows().begin(), leak_rows().begin() + 3),
                         [](const auto& row) { return row.param.name; });

TEST_F(LeakData, DicomsPatientIdOrAPatternGroupsTheFolds) {
  const auto write_series = [&](const std::string& data, const auto& patient_of) {
    for (int i = 0; i < 6; ++i) {
      const std::string name = fmt::format("{}{}", "xyz"[i % 3], i);
      write_data(DataKind::volumes, data, {{name, i, unassigned}});
      const fs::path image = folder_ / data / "imagesTr" / (name + "_0000");
      const Volume scan = read_volume(image.string() + ".nii.gz");
      fs::remove(image.string() + ".nii.gz");
      for (int z = 0; z < scan.geometry().size[0]; ++z) {
        DicomSlice slice(scan.geometry(), z, scan.voxels);
        slice.elements[0x00100020] = {"LO", patient_of(i)};
        folder_.write(image / std::to_string(z), slice.bytes());
      }
    }
  };
  const auto held_out_of = [&](const std::string& flags) {
    return json_of("check unet-tiny " + flags)["plan"]["held_out"].get<std::vector<std::string>>();
  };
  write_series("named", [](int i) { return i % 2 == 0 ? "MRN1" : "MRN2"; });
  EXPECT_THAT(held_out_of("--data named"), ElementsAre("x3", "y1", "z5"));
  EXPECT_THAT(held_out_of("--data named --set data.patient=^(.)"), ElementsAre("x0", "x3"));
  fails(2, "check unet-tiny --data named --set data.patient=^[xy]", {"data.patient", "z2, z5"});
  succeeds("train unet-tiny --data named --set data.patient=^(x|y|z) --steps 1 --out run");
  EXPECT_EQ(file("run/model.safetensors").find("x|y"), std::string::npos);
  EXPECT_EQ(json_of("evaluate run --data data")["cases"].size(), 5) << "whose names do not match";
  fails(2, "check unet-tiny --data named --set data.patient=(", {"regular expression"});
  write_series("anonymous", [](int /*i*/) { return "ANON"; });
  EXPECT_EQ(held_out_of("--data anonymous"), held_out_of("--data named --set data.patient=none"));
}

TEST_F(LeakData, WithOnlyCopiesNothingIsHeldOutAndTheResultSaysSo) {
  write_data(DataKind::volumes, "same", {{"a", 0, unassigned}, {"b", 0, unassigned, true}});
  EXPECT_THAT(succeeds("train unet-tiny --data same --out run --steps 1").err,
              mentions({"none is held out", "on the training cases"}));
}

TEST_F(LeakData, APseudoLabelledCopyOfAHeldOutScanIsRefused) {
  write_data(DataKind::volumes, "own", {{"a", 0}, {"b", 1, held_out}});
  write_data(DataKind::volumes, "more", {{"b", 2}, {"c", 1, trained, true}});
  fails(2,
        "check phtrans-fine -c small.yaml --set fold=0 --data own --set "
        "data.pseudo_images=more/imagesTr --set data.pseudo_labels=more/labelsTr",
        {"copies", ": b (of c)."});
}

TEST_F(LeakData, StarChoosesItsWeightsWithoutTheTestSplitAndScoresThatOnce) {
  write_faces(folder_, "faces/trainset", 10);
  write_faces(folder_, "faces/testset", 3, 10);
  const std::string line = "train " + leak_rows()[3].recipe + " --data faces --steps 2 --out ";
  EXPECT_THAT(succeeds(line + "run").err,
              testing::AllOf(mentions({"9 to train on, 1 held out", "on the test cases (3 faces"}),
                             Not(HasSubstr("flatters"))));
  EXPECT_LT(names_in_split("run", "val").at(0), "face_10");
  EXPECT_EQ(json_of("evaluate run --data faces --split test")["cases"].size(), 3);
  EXPECT_THAT(succeeds("evaluate run --data faces").err, HasSubstr("score on 1 of these 4 faces"));
  write_faces(folder_, "faces/testset", 1, 2);
  fails(2, line + "copied", {"copies", "testset/face_02"});
}

TEST_F(LeakData, StarKnowsAMirroredCopyOfAFace) {
  DrawnFace face(0);
  Picture wide{face.picture.width + 50, face.picture.height};
  for (int i = 0; i < wide.width * wide.height; ++i) {
    const auto [y, x] = std::div(i, wide.width);
    wide.pixels.push_back(x < face.picture.width ? face.picture.pixels[y * face.picture.width + x]
                                                 : Colour{});
  }
  folder_.write("faces/a.png", png_of(wide));
  folder_.write("faces/train.tsv", tsv_row("a.png", face.points));
  for (int y = 0; y < wide.height; ++y)
    std::ranges::reverse(std::span(wide.pixels).subspan(size_t(y) * wide.width, wide.width));
  for (Point2& point : face.points) point.x = float(wide.width - 1) - point.x;
  folder_.write("faces/b.png", png_of(wide));
  folder_.write("faces/test.tsv", tsv_row("b.png", face.points));
  fails(2, "check star-tiny --data faces", {"copies", "b.png"});
}

// WFLW does this.
TEST_F(LeakData, TwoFacesOfOnePhotographMayLieOnTwoSides) {
  const DrawnFace left(0);
  DrawnFace right(1);
  Picture pair{left.picture.width, left.picture.height + right.picture.height, left.picture.pixels};
  ASSERT_EQ(left.picture.width, right.picture.width);
  std::ranges::copy(right.picture.pixels, std::back_inserter(pair.pixels));
  for (Point2& point : right.points) point.y += float(left.picture.height);
  folder_.write("faces/pair.png", png_of(pair));
  folder_.write("faces/train.tsv", tsv_row("pair.png", left.points));
  folder_.write("faces/test.tsv", tsv_row("pair.png", right.points));
  succeeds("train " + leak_rows()[3].recipe + " --data faces --steps 1 --out run");
  const Json scores = json_of("evaluate run --data faces");
  EXPECT_EQ(scores["cases"].size(), 1);
  EXPECT_EQ(scores["left_out"], 1);
}

class OlderRuns : public LeakData {
 protected:
  OlderRuns() { fs::copy(test_files() / "format-1", folder_ / "old", fs::copy_options::recursive); }
};

TEST_F(OlderRuns, KeepTheirSplitAndWhatIsMadeFromThemHasNoNames) {
  for (const auto& [run, data, held, steps] :
       {std::tuple{"run", "unet-tiny --data old/data", "phantom_01", 0},
        {"rnet", "rnet --data old/data", "phantom_01", 302},
        {"star", "star-tiny --data old/faces", "face_3.png", 42}}) {
    const std::string folder = std::string("old/") + run;
    const std::string evaluation = "evaluate " + folder + std::strstr(data, " --data");
    const Json checkpoint = read_model(folder_ / folder / "last.safetensors").settings;
    for (const bool resumed : {false, true}) {
      if (resumed) {
        succeeds(fmt::format("train {} --out {} --resume --steps {}", data, folder,
                             steps > 0 ? steps : checkpoint["steps"].get<int>() + 1));
      }
      for (const char* split : {"", " --split val"}) {
        const Json cases = json_of(evaluation + split)["cases"];
        ASSERT_EQ(cases.size(), 1) << run;
        EXPECT_THAT(cases[0]["name"].get<std::string>(), testing::StartsWith(held));
      }
    }
    for (const char* name : {"/model.safetensors", "/last.safetensors"})
      EXPECT_EQ(file(folder + name).find(held), std::string::npos) << run << name;
  }
}

TEST_F(OlderRuns, AreJudgedByTheNamesThatTheyHeldOut) {
  fails(2, "check unet-tiny --data old/data --pretrained old/run --set fold=1",
        {"trained on cases that this run holds out: phantom_00"});
  EXPECT_THAT(succeeds("check unet-tiny --data old/data --pretrained old/run").err,
              Not(HasSubstr("warning")));
  // Its other training cases stay unknown to a model that is trained from it.
  succeeds("train unet-tiny --data old/data --pretrained old/run --steps 1 --out tuned");
  EXPECT_TRUE(json_of("evaluate tuned --data old/data")["training_cases"].is_null());
  const Outcome outcome = succeeds("evaluate old/phtrans --data old/data --json");
  EXPECT_THAT(outcome.err, HasSubstr("may include training cases"));
  EXPECT_TRUE(Json::parse(outcome.out)["training_cases"].is_null());
}

TEST_F(OlderRuns, SayIfTheirSplitDividesAPatient) {
  const std::string one_patient = " --data old/data --set data.patient=^phantom";
  const Outcome outcome = succeeds("evaluate old/run --split val --json" + one_patient);
  EXPECT_THAT(outcome.err, HasSubstr("training cases or their patients: 1 of the 1"));
  fails(2, "evaluate old/run" + one_patient, {"or on their patients"});

  ModelFile checkpoint = read_model(folder_ / "old/run/last.safetensors");
  checkpoint.settings["data"]["patient"] = "^phantom";
  write_model(folder_ / "old/run/last.safetensors", checkpoint);
  EXPECT_THAT(
      succeeds("train unet-tiny --data old/data --out old/run --resume --steps 301").err,
      mentions({"keeps the split", "phantom_01 (with phantom_00)", "may include training"}));
}

TEST_F(OlderRuns, GoOnInAPipelineWithASplitThatANewRunIsRefused) {
  folder_.write("old/data/splits_final.json",
                R"([{"train": ["phantom_00"], "val": ["phantom_00", "phantom_01"]}])");
  const std::string task = "- {train: unet-tiny, data: old/data, resume: true, out: ";
  folder_.write("tasks.yaml", task + "new}");
  fails(2, "run tasks.yaml --dry-run", {"both trained on and held out"});
  folder_.write("tasks.yaml", task + "old/run}");
  succeeds("run tasks.yaml --dry-run");
}

TEST_F(OlderRuns, NeverReplaceTheUsersFilesOfTheNamesThatNewerRunsWrite) {
  folder_.write("old/run/scores.csv", "mine");
  fails(2, "train unet-tiny --data old/data --out old/run --resume",
        {"scores.csv", "Move it away"});
  EXPECT_EQ(file("old/run/scores.csv"), "mine");
}

}  // namespace
}  // namespace ingot::test
