// `predict` and `evaluate` on several devices and under mpirun give what they give on one.
#include "tests/launcher/commands.h"
#include "tests/support/oracle.h"

namespace ingot::test {
namespace {

class SharedCases : public Commands {
 protected:
  SharedCases() { fs::create_directory_symlink(test_files() / "format-1", folder_ / "old"); }

  // Runs a command with `--out out`, and returns what it printed and the visible files that it
  // wrote.
  std::map<std::string, std::string> results_of(const std::string& line,
                                                bool under_mpirun = false) const {
    fs::remove_all(folder_ / "out");
    const std::string start = under_mpirun ? "-np 2 ingot " : "";
    std::map<std::string, std::string> all{
        {"", succeeds(start + line + " --out out --json", {.under_mpirun = under_mpirun}).out}};
    for (const fs::path& path : visible_entries(folder_ / "out"))
      all[path.filename()] = contents_of(path);
    return all;
  }
};

TEST_F(SharedCases, GiveTheSameFilesAndScores) {
  write_phantom_dataset(folder_ / "eight", 8, 10);
  succeeds(training("--out run --steps 2 --set prediction.mirror=false"));
  for (const std::string line :
       {"predict run eight/imagesTr", "evaluate run --data eight --split all"}) {
    const auto alone = results_of(line);
    EXPECT_GT(alone.size(), 9);
    EXPECT_TRUE(results_of(line + " --devices cpu,cpu,cpu") == alone) << line;
    if (fs::exists(test_files() / "../../lib/libingot_mpi.so")) {
      EXPECT_TRUE(results_of(line + " --devices cpu,cpu", /*under_mpirun=*/true) == alone) << line;
    }
  }
}

TEST_F(SharedCases, OtherFamiliesShareTheirsToo) {
  for (const std::string line : {"evaluate old/phtrans --data old/data --split all",
                                 "predict old/star old/faces/face_0.png old/faces/face_1.png",
                                 "evaluate old/star --data old/faces --split all"})
    EXPECT_TRUE(results_of(line + " --devices cpu,cpu") == results_of(line)) << line;
}

TEST_F(SharedCases, AnyRanksFailureIsReportedOnce) {
  succeeds(training("--out run --steps 1 --set prediction.mirror=false"));
  folder_.write("data/imagesTr/phantom_01_0000.nii.gz", "not a scan");
  fails(2, "predict run data/imagesTr --out masks --devices cpu,cpu",
        {"phantom_01: failed", "phantom_03: wrote", "1 of 5 cases failed"});
  EXPECT_THAT(
      succeeds("predict run data/imagesTr/phantom_03_0000.nii.gz --out masks --devices cpu,cpu")
          .err,
      mentions({"kept the finished"}));
  fails(2, "evaluate run --data data --split all --devices cpu,cpu",
        {"1 problem", "phantom_01_0000.nii.gz"});
}

}  // namespace
}  // namespace ingot::test
