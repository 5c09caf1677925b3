// A user's files are never replaced or removed, and no result stays beside a newer one.
#include <csignal>

#include "io/documents.h"
#include "tests/launcher/commands.h"
#include "tests/support/oracle.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class OwnFiles : public Commands {
 protected:
  OwnFiles() { fs::create_directory_symlink(test_files() / "format-1", folder_ / "old"); }

  void add_scans(int first, int end) const {
    for (int i = first; i < end; ++i)
      folder_.write(fmt::format("in/s{:02}.nii.gz", i),
                    file("data/imagesTs/phantom_05_0000.nii.gz"));
  }
  // Stops a pipeline of one prediction just after its first mask, and does that meanwhile.
  Outcome interrupted(const std::function<void()>& meanwhile, int signal) const {
    add_scans(0, 30);
    folder_.write("tasks.yaml", "- {predict: [old/run, in], out: masks}");
    Process run(folder_.path(), words("run tasks.yaml"));
    run.wait_until([&] { return fs::exists(folder_ / "masks/s00.nii.gz"); });
    run.signal(SIGSTOP);
    meanwhile();
    run.signal(signal);
    return run.finish();
  }
};

TEST_F(OwnFiles, APipelineKeepsWhatWasSavedInItsFolderWhileItRan) {
  const Outcome first = interrupted(
      [&] {
        folder_.write("masks/review.txt", "mine");
        folder_.write("masks/s29.nii.gz", "drawn by hand");
      },
      SIGCONT);
  EXPECT_THAT(first.err, mentions({"s29.nii.gz: is not as this task wrote it", "1 of 30"}));
  fs::remove(folder_ / "in/s29.nii.gz");
  fs::remove(folder_ / "in/s00.nii.gz");
  succeeds("run tasks.yaml");
  EXPECT_EQ(file("masks/review.txt"), "mine");
  EXPECT_EQ(file("masks/s29.nii.gz"), "drawn by hand");
  EXPECT_FALSE(fs::exists(folder_ / "masks/s00.nii.gz"));
}

TEST_F(OwnFiles, AKilledPipelineKeepsAMaskThatWasCorrectedSince) {
  interrupted([] {}, SIGKILL);
  const std::string mask = file("masks/s00.nii.gz");
  folder_.write("masks/s00.nii.gz", "corrected");
  fails(2, "run tasks.yaml", {"have changed since: s00.nii.gz."});
  EXPECT_EQ(file("masks/s00.nii.gz"), "corrected");
  folder_.write("masks/s00.nii.gz", mask);
  succeeds("run tasks.yaml");
}

TEST_F(OwnFiles, ARecordOfTheFirstReleaseFinishesATaskButRemovesNothing) {
  add_scans(0, 1);
  folder_.write("tasks.yaml", "- {predict: [old/run, in], out: masks}");
  succeeds("run tasks.yaml");
  Json record = read_document(folder_ / "masks/.ingot-task.json");
  record.erase("read");
  record["found"] = Json::array();
  folder_.write("masks/.ingot-task.json", record.dump());
  EXPECT_THAT(succeeds("run tasks.yaml").err, HasSubstr("skipped"));
  add_scans(1, 2);
  fails(2, "run tasks.yaml", {"s00.nii.gz", "Move them away"});
}

TEST_F(OwnFiles, APipelineNoticesInputsThatOtherFilesName) {
  folder_.write("splits.json", R"([{"train": ["phantom_00"], "val": ["phantom_01"]}])");
  folder_.write("mine.yaml", "{recipe: unet-tiny, data.splits: splits.json}");
  folder_.write("list/dataset.json",
                R"({"channel_names": ["MRI"], "labels": {"organ": 1, "lesion": 2},
      "dataset": {"a": {"images": ["../a.nii.gz"], "label": "../a_label.nii.gz"}}})");
  const auto list_case = [&](int index) {
    folder_.write("a.nii.gz", file(fmt::format("data/imagesTr/phantom_0{}_0000.nii.gz", index)));
    folder_.write("a_label.nii.gz", file(fmt::format("data/labelsTr/phantom_0{}.nii.gz", index)));
  };
  list_case(0);
  folder_.write("tasks.yaml",
                "- {check: mine.yaml, data: data}\n- {evaluate: old/run, data: list}");
  const std::string printed = succeeds("run tasks.yaml").out;
  EXPECT_THAT(succeeds("run tasks.yaml").err, mentions({"1: is finished", "2: is finished"}));
  list_case(1);
  const Outcome rescored = succeeds("run tasks.yaml");
  EXPECT_THAT(rescored.err, mentions({"1: is finished", "2: evaluate"}));
  EXPECT_NE(rescored.out, printed);
  folder_.write("splits.json", R"([{"train": ["phantom_00"], "val": ["phantom_02"]}])");
  EXPECT_THAT(succeeds("run tasks.yaml").err, mentions({"1: check", "2: is finished"}));
}

TEST_F(OwnFiles, NoMaskReplacesADataSetsLabels) {
  folder_.write("truth/phantom_00.nii.gz", "drawn by hand");
  folder_.write("dataset.json", R"({"training": [{"label": "./truth/phantom_00.nii.gz"}]})");
  const std::string labels = file("data/labelsTr/phantom_00.nii.gz");
  for (const char* model : {"run", "rnet", "phtrans"}) {
    for (const char* out : {"data/labelsTr", "data/labelsTr --overwrite", "truth --overwrite"}) {
      const Outcome outcome =
          Process(folder_.path(),
                  words(fmt::format("predict old/{} data/imagesTr --out {}", model, out)))
              .finish();
      EXPECT_EQ(outcome.status, 2);
      EXPECT_THAT(outcome.err,
                  testing::AllOf(HasSubstr("part of a data set"), Not(HasSubstr("--overwrite"))));
    }
  }
  EXPECT_EQ(file("data/labelsTr/phantom_00.nii.gz"), labels);
  EXPECT_EQ(file("truth/phantom_00.nii.gz"), "drawn by hand");
}

TEST_F(OwnFiles, NoFamilyReplacesItsDataWhereverThatLies) {
  const auto copy = [&](const std::string& from, const std::string& to) {
    make_folder((folder_ / to).parent_path());
    fs::copy(folder_ / from, folder_ / to, fs::copy_options::recursive);
  };
  fs::rename(folder_ / "data/labelsTr", folder_ / "store");
  fs::create_directory_symlink("../store", folder_ / "data/labelsTr");
  copy("old/roads", "kitti/training");
  copy("old/roads", "kitti/testing");
  copy("old/artworks", "art");
  copy("old/faces/face_0.png", "faces/images/face_0.png");
  copy("old/faces/face_0.pts", "faces/annotations/face_0.pts");
  for (const auto& [line, label] :
       {std::pair{"run data/imagesTr --out data/labelsTr", "store/phantom_00.nii.gz"},
        {"run data/imagesTr --out store", "store/phantom_00.nii.gz"},
        {"monouni kitti/testing --out kitti/training/label_2", "kitti/training/label_2/000.txt"},
        {"diffusion art/condition/1.png --reference art/reference/0.png --out art/reference",
         "art/reference/1.png"},
        {"star faces/images --out faces/annotations", "faces/annotations/face_0.pts"}}) {
    const std::string before = file(label);
    fails(2, fmt::format("predict old/{} --overwrite", line), {"part of a data set"});
    EXPECT_EQ(file(label), before);
  }
}

TEST_F(OwnFiles, APipelineNoticesCorrectionsToAnotherOnesResults) {
  fs::rename(folder_ / "data/labelsTr", folder_ / "truth");
  folder_.write("first.yaml", "- {predict: [old/run, data/imagesTr], out: data/labelsTr}");
  folder_.write("second.yaml", "- {evaluate: old/run, data: data, split: all}");
  succeeds("run first.yaml");
  const std::string printed = succeeds("run second.yaml").out;
  folder_.write("data/labelsTr/phantom_00.nii.gz", file("truth/phantom_00.nii.gz"));
  EXPECT_NE(succeeds("run second.yaml").out, printed);
}

TEST_F(OwnFiles, AResumedTrainingRenewsItsPredictionsAndKeepsACorrectedMask) {
  add_scans(0, 1);
  const auto ask_for = [&](const char* settings) {
    folder_.write("tasks.yaml", fmt::format("- {{train: unet-tiny, data: data, out: run, steps: 1, "
                                            "set: {{{}}}}}\n- {{predict: [run, in], out: masks}}",
                                            settings));
  };
  ask_for("prediction.mirror: false");
  succeeds("run tasks.yaml");
  ask_for("prediction.mirror: false, run.log_every: 7");
  EXPECT_THAT(succeeds("run tasks.yaml").err, mentions({"1: train", "2: is finished"}));
  ask_for("prediction.mirror: true");
  EXPECT_THAT(succeeds("run tasks.yaml").err, mentions({"1: train", "2: predict"}));

  folder_.write("run/validation/phantom_00.nii.gz", "corrected");
  ask_for("prediction.mirror: false");
  fails(2, "run tasks.yaml", {"have changed since: validation/phantom_00.nii.gz"});
  EXPECT_EQ(file("run/validation/phantom_00.nii.gz"), "corrected");
}

TEST_F(OwnFiles, ProbabilitiesBelongToOneMask) {
  add_scans(0, 1);
  succeeds("predict old/run in --out masks --save_probabilities");
  const Phantom other = make_phantom(1, 12);
  write_image(folder_ / "s00.nrrd", other.header, other.image);
  fails(2, "predict old/run s00.nrrd --out masks --overwrite --save_probabilities",
        {"would share s00.npz"});
  succeeds("predict old/rnet in --out masks --overwrite");
  EXPECT_THAT(masks_in("masks"), ElementsAre("s00.nii.gz"));

  for (const char* name : {"masks/s00.npz", "masks/s00.pkl"}) {
    folder_.write(name, "nnU-Net's");
    fails(2, "predict old/run in --out masks --overwrite", {"s00.npz: may be another program's"});
  }
}

TEST_F(OwnFiles, AnExtendedRunThatCannotBeScoredKeepsNoOldScores) {
  succeeds(training("--out run --steps 2 --set prediction.save_probabilities=true"));
  folder_.write("run/validation/notes.txt", "mine");
  Process run(folder_.path(),
              words(training("--out run --resume --steps 4 --set prediction.window_step=0.05 "
                             "--set prediction.save_probabilities=false")));
  const std::string before = file("run/model.safetensors");
  run.wait_until([&] { return file("run/model.safetensors") != before; });
  run.signal(SIGKILL);
  run.finish();
  // Whether or not it got as far as the new ones.
  EXPECT_TRUE(!fs::exists(folder_ / "run/report.html") ||
              file("run/report.html").find("window_step: 0.05") != std::string::npos);
  EXPECT_THAT(names_in("run/validation"),
              testing::AllOf(testing::Contains("notes.txt"),
                             Not(testing::Contains(testing::EndsWith(".npz")))));
}

TEST_F(OwnFiles, TheCacheIsShownLimitedAndCleared) {
  folder_.write("data/dataset.json",
                R"({"channel_names": ["CT"], "labels": {"organ": 1, "lesion": 2}})");
  succeeds(training("--out five --steps 1 --cache kept"));
  for (const std::string part : {"imagesTr/phantom_04_0000", "labelsTr/phantom_04"})
    fs::remove(folder_ / "data" / (part + ".nii.gz"));
  succeeds(training("--out four --steps 1 --cache kept"));
  const Json shown = json_of("cache --cache kept");
  const auto count = [&](const char* kind) {
    return visible_entries(folder_ / "kept" / kind).size();
  };
  EXPECT_EQ(count("cases"), 5);  // and not a second copy of four
  EXPECT_EQ(shown.at("entries"), 5 + count("fingerprints"));
  const double half = shown.at("size_bytes").get<double>() / 2;
  const Json limited = json_of(fmt::format("cache --cache kept --limit-gb {}", half / (1 << 30)));
  EXPECT_NEAR(limited.at("limit_bytes"), half, 1);
  EXPECT_LE(limited.at("size_bytes"), half);
  EXPECT_GT(limited.at("entries"), 0);
  EXPECT_THAT(succeeds("cache --cache kept --clear").out, HasSubstr("entries: 0"));
  succeeds(training("--out over --steps 1 --cache kept"));  // which needs more than the limit
  EXPECT_LE(json_of("cache --cache kept").at("size_bytes"), half);
}

}  // namespace
}  // namespace ingot::test
