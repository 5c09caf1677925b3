// A task with its command parsed: what it reads, what it writes, and how far it has come.
#pragma once

#include <set>

#include "launcher/cli/commands.h"
#include "launcher/pipeline/record.h"

namespace ingot {

// What all steps of a pipeline share.
struct PipelineContext {
  std::string name;         // of its file
  std::set<fs::path> logs;  // which are neither inputs nor outputs
  Arguments overrides;      // those of `ingot run`
};

class Step {
 public:
  Step(PipelineTask task, Command command, std::shared_ptr<const PipelineContext> context);

  const PipelineTask& task() const { return task_; }
  // Not yet completed, since its configuration file may be an earlier task's output.
  const Command& command() const { return command_; }
  // Absolute. Empty for a task that only prints.
  const fs::path& output() const { return output_; }
  bool trains() const { return command_.action == run_training; }
  // Whether that file or folder is, or lies in, this step's output.
  bool writes(const fs::path& path) const;

  std::optional<TaskRecord> record() const { return TaskRecord::read(record_file()); }
  // Finished with today's inputs, and with its output still there.
  bool is_done() const;
  // Refuses an output that is not this task's to replace or to go on with.
  // Gives the names of the task's earlier results that are still as it wrote them.
  std::vector<std::string> check_output() const;
  // Refuses to resume a training whose starting models have changed.
  void check_origins() const;

  // Runs `work`, and records how it ends. Its earlier results are removed first, unless it trains.
  void perform(const std::function<void(std::string& printed)>& work) const;

 private:
  // The files in its output, by name.
  struct Contents {
    std::vector<std::string> own;      // as it wrote them
    std::vector<std::string> foreign;  // edited since, or in a folder that is not its own
  };

  fs::path record_file() const;
  fs::path folder() const;  // that the names of its files start from
  std::string fingerprint() const;
  std::string origins() const;
  std::vector<fs::path> named_inputs() const;
  TaskRecord::Digests configured_folders() const;
  std::string settings_of_model() const;
  Contents contents() const;

  PipelineTask task_;
  Command command_;
  std::shared_ptr<const PipelineContext> context_;
  fs::path output_;
  std::string identity_;  // its words, without those that say where it runs
};

// Every path that a command reads, but for those in its settings.
std::vector<fs::path*> input_paths(Arguments& arguments);
// The path that this KEY=VALUE names, if any.
fs::path assigned_path(const std::string& assignment);
void check_can_be_folder(const fs::path& path);
// The models that a training with these settings builds on.
std::vector<fs::path> starting_models(const Settings& settings);

}  // namespace ingot
