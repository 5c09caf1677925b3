// What `ingot predict` writes beside its masks, and how it goes on after a stop.
#include <csignal>

#include "io/text.h"
#include "tests/launcher/commands.h"
#include "tests/support/dicom.h"
#include "tests/support/oracle.h"

namespace ingot::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class PredictedMasks : public Commands {
 protected:
  PredictedMasks() {
    fs::create_directory_symlink(test_files() / "format-1", folder_ / "old");
    for (const char* name : {"a", "b"}) add_scan(name, name[0]);
  }

  void add_scan(const std::string& name, int index) const {
    Phantom scan = make_phantom(index, 12);
    scan.header.geometry.spacing = {2, 1.25, 1};
    make_folder(folder_ / "in");
    fs::remove(folder_ / "in" / (name + ".nii"));
    write_image(folder_ / "in" / (name + ".nii"), scan.header, scan.image);
  }
  // Each result's initial: k for kept, and w for written.
  std::string statuses(const std::string& line) const {
    const Json printed = json_of("predict " + line);
    std::string initials;
    for (const Json& result : printed.at("results"))
      initials += result.at("status").get<std::string>()[0];
    return initials;
  }
  void kill_after_first_masks(const std::string& line, const std::string& third) const {
    const Process run(folder_.path(), words(line));
    run.wait_until([&] { return fs::exists(folder_ / third); });
  }
};

TEST_F(PredictedMasks, JsonAndTheTableGiveEachClassesVolume) {
  add_scan("=1+1", 3);
  folder_.write("in/c.nii", "not a scan");
  const Outcome outcome =
      Process(folder_.path(), words("predict old/run in --out masks --json")).finish();
  EXPECT_EQ(outcome.status, 2);
  const Json results = Json::parse(outcome.out).at("results");
  ASSERT_EQ(results.size(), 4);
  EXPECT_EQ(results[1].at("output"), "masks/a.nii");
  EXPECT_EQ(results[3].at("status"), "failed");
  EXPECT_THAT(results[3].at("error").get<std::string>(), HasSubstr("known format"));

  const double organ =
      double(std::ranges::count(read_volume(folder_ / "masks/a.nii").voxels, 1)) * 2.5 / 1000;
  EXPECT_GT(organ, 0);
  EXPECT_DOUBLE_EQ(results[1].at("volumes_ml").at("organ"), organ);
  EXPECT_THAT(file("masks/volumes.csv"),
              mentions({"name,class,volume_ml,mask\r\n'=1+1,organ,",
                        fmt::format("\r\na,organ,{},a.nii\r\na,lesion,", organ)}));
  EXPECT_THAT(file("masks/labels.txt"),
              testing::ContainsRegex("\n2 [0-9]+ [0-9]+ [0-9]+ 1 1 1 \"lesion\"\n"));
}

TEST_F(PredictedMasks, TheTablesCoverEveryCallAndReplaceNoFileOfTheUsers) {
  folder_.write("masks/labels.txt", "mine");
  succeeds("predict old/run in/a.nii --out masks");
  succeeds("predict old/rnet in/b.nii --out masks");
  EXPECT_THAT(file("masks/volumes.csv"), mentions({"a,lesion,", "b,foreground,"}));
  EXPECT_EQ(file("masks/labels.txt"), "mine");
  EXPECT_THAT(file("masks/labels-2.txt"), HasSubstr("lesion"));
  EXPECT_THAT(file("masks/labels-3.txt"), HasSubstr("foreground"));
  folder_.write("masks/volumes.csv", "with my remarks");
  succeeds("predict old/run in/a.nii --out masks");
  EXPECT_EQ(file("masks/volumes.csv"), "with my remarks");
  EXPECT_THAT(file("masks/volumes-2.csv"), HasSubstr("a,lesion,"));
}

TEST_F(PredictedMasks, AFormatOrOneFileMayBeAskedFor) {
  succeeds("predict old/run in/a.nii --out new/mask.nii.gz");
  EXPECT_THAT(names_in("new"), ElementsAre(".mask_ingot-masks.jsonl", "mask.nii.gz",
                                           "mask_labels.txt", "mask_volumes.csv"));
  fails(2, "predict old/run in --out two.nii.gz", {"names one mask", "2 scans"});
  fails(2, "predict old/run in --out masks --format jpg", {"jpg", "seg.nrrd"});

  EXPECT_EQ(statuses("old/run in --out in --format seg.nrrd"), "ww");
  EXPECT_EQ(statuses("old/run in --out in --format seg.nrrd"), "kk");
  const Volume mask = read_volume(folder_ / "in/a.seg.nrrd");
  EXPECT_EQ(mask.voxels, read_volume(folder_ / "new/mask.nii.gz").voxels);
  EXPECT_EQ(mask.header.segments.at(1).name, "lesion");

  folder_.write(
      "tasks.yaml",
      "- {predict: [old/run, in/a.nii], out: a.mha}\n- {predict: [old/run, in/b.nii], out: b.mha}");
  succeeds("run tasks.yaml");
  EXPECT_EQ(read_volume(folder_ / "a.mha").voxels, mask.voxels);
  EXPECT_THAT(succeeds("run tasks.yaml").err, testing::Not(HasSubstr("wrote")));
}

TEST_F(PredictedMasks, OnlyThoseOfThisModelAndTheseInputsAreKept) {
  succeeds("predict old/run in/a.nii --out masks");
  EXPECT_EQ(statuses("old/run in --out masks --set run.threads=1"), "kw");
  EXPECT_EQ(statuses("old/run in --out masks --overwrite"), "ww");
  fails(2, "predict old/rnet in --out masks", {"already holds a.nii"});
  fails(2, "predict old/run in --out masks --set prediction.window_step=0.7",
        {"already holds a.nii"});
  add_scan("b", 7);
  fails(2, "predict old/run in --out masks", {"already holds b.nii."});

  const auto click = [&](int x) {
    folder_.write("clicks/b.json",
                  fmt::format(R"({{"coordinates": "voxel", "fg": [[{}, 2, 3]]}})", x));
  };
  click(1);
  EXPECT_EQ(statuses("old/rnet in --clicks clicks --out refined"), "ww");
  EXPECT_EQ(statuses("old/rnet in --clicks clicks --out refined"), "kk");
  click(2);
  fails(2, "predict old/rnet in --clicks clicks --out refined", {"already holds b.nii."});
}

TEST_F(PredictedMasks, AKilledCallGoesOnWhereItWas) {
  for (int i = 0; i < 30; ++i) add_scan(fmt::format("s{:02}", i), i);
  const std::string flags = " --set prediction.save_probabilities=true";
  succeeds("predict old/run in --out whole" + flags);
  for (const std::string out : {"masks", "again --overwrite"}) {
    const std::string name = split_text(out, " ")[0];
    const std::string line = fmt::format("old/run in --out {}{}", out, flags);
    kill_after_first_masks("predict " + line, name + "/s00.nii");
    EXPECT_THAT(statuses(line), testing::MatchesRegex("kkk+w*"));
    for (const char* result : {"/s29.nii", "/s29.pkl", "/volumes.csv"})
      EXPECT_EQ(file(name + result), file(std::string("whole") + result)) << out << result;
  }
  // As a kill between two renames leaves them.
  for (const char* lost : {"masks/a.nii", "masks/b.nii", "masks/b.npz"}) fs::remove(folder_ / lost);
  EXPECT_THAT(statuses("old/run in --out masks" + flags), testing::MatchesRegex("wwk+"));

  folder_.write("tasks.yaml", "- {predict: [old/run, in], out: task}");
  kill_after_first_masks("run tasks.yaml", "task/s00.nii");
  EXPECT_THAT(succeeds("run tasks.yaml").err, HasSubstr("s00: kept"));
  EXPECT_EQ(file("task/volumes.csv"), file("whole/volumes.csv"));
}

TEST_F(PredictedMasks, TheSeriesOfAPacsTreeAreNamedByTheirFolders) {
  const Phantom scan = make_phantom(1, 9);
  for (const char* series : {"P1/ST1/SE1", "P2/ST1/SE_0001", "P2/ST2/SE_0001"})
    write_dicom_series(folder_ / "pacs" / series, scan.header.geometry, scan.image);
  succeeds("predict old/run pacs/ --out masks");
  EXPECT_THAT(masks_in("masks"),
              ElementsAre("P1.nii.gz", "P2_ST1_SE_0001.nii.gz", "P2_ST2_SE_0001.nii.gz"));
}

}  // namespace
}  // namespace ingot::test
