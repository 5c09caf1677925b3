// The record that a task leaves beside its output, so that a later run knows how far it got.
#pragma once

#include <map>
#include <mutex>
#include <set>

#include "io/files.h"

namespace ingot {

struct TaskRecord {
  enum class State : uint8_t { running, failed, finished };
  using Digests = std::map<std::string, std::string>;  // keyed by file name

  // Returns nothing if the file is absent. A killed task's record is completed from its journal.
  static std::optional<TaskRecord> read(const fs::path& file);
  // Writes the record, and removes its journal.
  void write(const fs::path& file, fs::perms permissions) const;

  // While a task runs, each file is added to a journal beside the record just before it appears.
  // The record is NAME.json, and its journal NAME.jsonl.
  static fs::path journal_of(const fs::path& file) { return file.string() + "l"; }

  State state = State::running;
  std::string pipeline;           // the name of the pipeline's file
  std::string fingerprint;        // digest of the command and the inputs it names
  std::string origins;            // digest of the models that a training started from
  std::string settings_of_model;  // digest of its model's settings; empty from Ingot 0.1.0
  Digests read_files = {};        // inputs it read that the command does not name
  Digests written = {};           // for a training, only the model and validation files
  // Ingot 0.1.0 listed whatever had appeared in the folder, so `written` may hold a user's files.
  bool proves_authorship = true;
  std::string printed = {};
};

// Follows a running task's files, and adds them to the record's `read_files` and `written`.
class TaskWatcher final : public FileWatcher {
 public:
  struct Places {
    // Inputs under these paths are not recorded, being in the fingerprint or the task's own.
    std::set<fs::path> known;
    fs::path results;  // the task's output folder; empty if it has none
    fs::path guarded;  // if not empty, the only subfolder whose files are recorded
    fs::path journal;
    bool overwrites;  // the task may replace files that it did not write
  };

  TaskWatcher(TaskRecord& record, Places places) : record_(record), places_(std::move(places)) {}

  void before_reading(const fs::path& path) override;
  void before_removing(const fs::path& path) override;
  void before_publishing(const fs::path& staged, const fs::path& path) override;

 private:
  // Returns the path relative to `results`, or "" if it is elsewhere, hidden or not guarded.
  std::string name_of(const fs::path& path) const;

  TaskRecord& record_;
  Places places_;
  std::recursive_mutex mutex_;  // taking a model's digest reads it, which calls back here
  std::optional<File> journal_;
};

}  // namespace ingot
