// The folder that a training run writes, held by one process at a time.
#pragma once

#include <optional>

#include "models/run_files.h"

namespace ingot {

class RunFolder {
 public:
  // The first line of a config.yaml that Ingot wrote, and so may replace.
  static constexpr std::string_view kConfigHeading =
      "# The settings of this run, as Ingot resolved them.\n";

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
  fs::path report() const { return path_ / "report.html"; }

 private:
  fs::path path_;
  bool made_here_;
  std::optional<File> lock_;
};

}  // namespace ingot
