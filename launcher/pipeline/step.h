// A task with its command parsed: what it reads, what it writes, and how far it has come.
#pragma once

#include "launcher/commands.h"

namespace ingot {

class Step {
 public:
  // What a task leaves beside its output, so that a second run knows it.
  struct Record {
    std::string fingerprint;  // of its command and inputs
    std::string origins;      // of the models that it built on
    bool finished = false;
    std::string printed = {};
  };

  // `overrides` are the arguments of `ingot run`.
  Step(PipelineTask given, Command parsed, const Arguments& overrides);

  // Absolute. Empty for a task that only prints.
  const fs::path& output() const { return output_; }
  bool trains() const { return command.action == train; }
  // Whether that file or folder is, or lies in, this step's output.
  bool writes(const fs::path& path) const;

  std::optional<Record> stored_record() const;
  void store(const Record& record) const;
  // For its inputs as they are now.
  Record fresh_record() const;
  // Finished with those inputs, and with its output still there.
  bool is_done() const;
  // Refuses an output that is not this task's to replace or to go on with.
  void check_output(bool inputs_are_final) const;

  PipelineTask task;
  Command command;  // not yet completed, since its configuration file may be an earlier output

 private:
  fs::path record_file() const;

  fs::path output_;
  std::string identity_;  // its words, without those that say where it runs
};

// Every path that a command reads, but for those in its settings.
std::vector<fs::path*> input_paths(Arguments& arguments);
// The path that this KEY=VALUE names, if any.
fs::path assigned_path(const std::string& assignment);

}  // namespace ingot
