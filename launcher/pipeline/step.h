// A pipeline's Step is a task with its command parsed. It knows what the task reads and writes, and
// whether it is up to date.
#pragma once

#include <set>

#include "launcher/cli/commands.h"
#include "launcher/pipeline/record.h"

namespace ingot {

// What all steps of a pipeline share.
struct PipelineContext {
  std::string name;         // the name of the pipeline's file
  std::set<fs::path> logs;  // log files, which count as neither inputs nor outputs
  Arguments overrides;      // the flags of `ingot run` itself
};

class Step {
 public:
  Step(PipelineTask task, Command command, std::shared_ptr<const PipelineContext> context);

  const PipelineTask& task() const { return task_; }
  // Command::completed is not yet applied, since an earlier task may write the configuration file.
  const Command& command() const { return command_; }
  // The absolute output path, which is empty for a task that only prints.
  const fs::path& output() const { return output_; }
  bool trains() const { return command_.action == run_training; }
  // Whether that file or folder is, or lies in, this step's output.
  bool writes(const fs::path& path) const;

  std::optional<TaskRecord> record() const { return TaskRecord::read(record_file()); }
  // Whether the task has finished, its inputs have not changed since, and its output still exists.
  bool is_done() const;
  // Refuses an output that this task may not replace or resume. Returns the names of its earlier
  // results that are still unmodified.
  std::vector<std::string> check_output() const;
  // Refuses to resume a training whose starting models have changed.
  void check_origins() const;

  // Runs `work`, and records how it ends. Its earlier results are removed first, unless it trains.
  void perform(const std::function<void(std::string& printed)>& work) const;

 private:
  // The names of the files in the task's output.
  struct Contents {
    std::vector<std::string> own;      // unmodified since the task wrote them
    std::vector<std::string> foreign;  // edited since, or not known to be this task's
  };

  fs::path record_file() const;
  fs::path folder() const;  // the folder that recorded file names are relative to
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
  bool writes_one_file_ = false;
  std::string identity_;  // the command's words, without --devices and --cache
};

// Returns every path that a command reads, except those in its settings.
std::vector<fs::path*> input_paths(Arguments& arguments);
// The path that this KEY=VALUE names, if any.
fs::path assigned_path(const std::string& assignment);
void check_can_be_folder(const fs::path& path);
// The models that a training with these settings builds on.
std::vector<fs::path> starting_models(const Settings& settings);

}  // namespace ingot
