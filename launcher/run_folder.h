// The folder that a training run writes, held by one process at a time.
#pragma once

#include <optional>

#include "launcher/results.h"
#include "models/run_files.h"

namespace ingot {

class RunFolder {
 public:
  // Refuses a folder where the run would overwrite anything but its own earlier state.
  RunFolder(fs::path path, bool resume);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  // Removes the folder if it was made here and is still empty.
  ~RunFolder();

  const fs::path& path() const { return path_; }
  fs::path config() const { return path_ / kConfigFile; }
  fs::path checkpoint() const { return path_ / kCheckpointFile; }
  fs::path model() const { return path_ / kModelFile; }
  fs::path validation() const { return path_ / kValidationFolder; }
  fs::path report() const { return path_ / kReportFile; }
  fs::path scores() const { return path_ / kScoresFile; }
  fs::path split() const { return path_ / kSplitFile; }
  fs::path warnings() const { return path_ / "warnings.json"; }

  // Refuses the files that only a run of format 3 or later writes. Beside an older checkpoint, or
  // with none, they are the user's.
  void refuse_newer_files() const;

 private:
  fs::path path_;
  bool made_here_;
  std::optional<File> lock_;
};

}  // namespace ingot
