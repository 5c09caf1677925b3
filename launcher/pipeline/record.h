// What a task leaves beside its output, so that a second run knows how far it came.
#pragma once

#include <map>

#include "io/documents.h"

namespace ingot {

struct TaskRecord {
  enum class State : uint8_t { running, failed, finished };
  using Digests = std::map<std::string, std::string>;  // by the files' names

  // Nothing if there is none.
  static std::optional<TaskRecord> read(const fs::path& file);
  void write(const fs::path& file) const;

  State state = State::running;
  std::string pipeline;     // the name of its file
  std::string fingerprint;  // of its command and inputs
  std::string origins;      // of the models that a training built on
  Digests found = {};       // the files that were there before it, and so are not its own
  Digests written = {};     // once it has ended; of a training, just the model
  std::string printed = {};
};

}  // namespace ingot
