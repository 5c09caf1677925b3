// Follows one task's files as it reads and writes them.
#pragma once

#include <mutex>
#include <set>

#include "io/file_watcher.h"
#include "launcher/pipeline/record.h"

namespace ingot {

class TaskWatcher final : public FileWatcher {
 public:
  struct Places {
    // Inputs under these are not recorded: the task's fingerprint has them, or they are its own.
    std::set<fs::path> known;
    fs::path results;  // the folder that it writes in; empty if it has none
    fs::path guarded;  // if not empty, the only subfolder whose files are recorded
    fs::path journal;
    bool overwrites;  // it may replace files that are not its own
  };

  // It adds to the record's `read_files` and `written`.
  TaskWatcher(TaskRecord& record, Places places) : record_(record), places_(std::move(places)) {}

  void before_reading(const fs::path& path) override;
  void before_removing(const fs::path& path) override;
  void before_publishing(const fs::path& staged, const fs::path& path) override;

 private:
  // Within the results. Empty for a file that is elsewhere, or hidden.
  std::string name_of(const fs::path& path) const;

  TaskRecord& record_;
  Places places_;
  std::recursive_mutex mutex_;  // taking a model's digest reads it, which calls back here
  std::optional<File> journal_;
};

}  // namespace ingot
