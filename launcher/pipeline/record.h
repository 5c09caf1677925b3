// What a task leaves beside its output, so that a second run knows how far it came.
#pragma once

#include <map>

#include "io/files.h"

namespace ingot {

struct TaskRecord {
  enum class State : uint8_t { running, failed, finished };
  using Digests = std::map<std::string, std::string>;  // by the files' names

  // Nothing if there is none. That of a task that was killed is completed from its journal.
  static std::optional<TaskRecord> read(const fs::path& file);
  // It takes the place of any journal.
  void write(const fs::path& file, fs::perms permissions) const;

  // While a task runs, each file is added to a journal beside the record just before it appears.
  // The record is NAME.json, and its journal NAME.jsonl.
  static fs::path journal_of(const fs::path& file) { return file.string() + "l"; }
  static std::string journal_line(const std::string& name, const std::string& digest);

  State state = State::running;
  std::string pipeline;           // the name of its file
  std::string fingerprint;        // of its command and the inputs that this names
  std::string origins;            // of the models that a training built on
  std::string settings_of_model;  // that it predicts with. Ingot 0.1.0 did not record them
  Digests read_files = {};        // the further inputs that it was led to
  Digests written = {};           // of a training, just the model and its validation folder
  // Ingot 0.1.0 listed whatever had appeared in the folder, so `written` may hold a user's files.
  bool proves_authorship = true;
  std::string printed = {};
};

}  // namespace ingot
