// `ingot run`: the tasks of a pipeline, one after another.
#include <fcntl.h>

#include "io/console.h"
#include "launcher/pipeline/plan.h"
#include "launcher/processes.h"
#include "models/run_files.h"

namespace ingot {
namespace {

std::string plan_text(const PlannedStep& planned, size_t number, const Arguments& overrides) {
  const PipelineTask& task = planned.step.task();
  std::string text = fmt::format(
      "{}. {}: {}", number, shell_quoted(task.name),
      std::array{"to run", "to run again, or go on", "finished"}.at(size_t(planned.state)));
  for (const std::string& name : planned.uses)
    text += (name == planned.uses[0] ? ", after " : ", ") + shell_quoted(name);
  if (const Json* steps = find_member(planned.details, "steps"))
    text += fmt::format("; {} steps", steps->dump());
  text += "\n   ingot";
  for (size_t i = 0; i < task.words.size(); ++i) {
    const bool replaced =
        i > 0 && task.words[i - 1] == "--devices" && !overrides.device.devices.empty();
    text += ' ' + shell_quoted(replaced ? overrides.device.devices : task.words[i]);
  }
  return text + '\n';
}

void run_logged(const Command& command, const TaskLog& log) {
  std::optional<File> file;
  if (log.file.has_parent_path()) make_folder(log.file.parent_path());
  if (!log.file.empty()) file.emplace(log.file, O_WRONLY | O_CREAT | O_APPEND);
  const ScopedLineFilter filter([&](const std::string& line) {
    if (log.only_warnings && !line.starts_with("warning")) return false;
    if (file) file->write(line);
    return log.console;
  });
  command.run();
}

void run_step(const Step& step) {
  const PipelineTask& task = step.task();
  Command command = step.command().completed();
  step.perform([&](std::string& printed) {
    // The step's TaskWatcher guards each file that would be replaced, so the command need not.
    command.arguments.resume = command.arguments.overwrite = true;
    if (task.makes_model) write_model(command.arguments.model, task.makes_model());
    const ResultCapture capture(printed);
    run_logged(command, task.log);
    if (task.makes_model) fs::remove(command.arguments.model);
  });
}

}  // namespace

void run_pipeline(const Arguments& arguments, const CommandParser& parse) {
  if (arguments.recipe.empty() == arguments.config.empty())
    refuse("give one pipeline's file, by itself or after -c");
  if (is_one_of_several_processes())
    refuse("a pipeline runs in one process. Under mpirun, give each task's command by itself");
  const fs::path file = arguments.config.empty() ? fs::path(arguments.recipe) : arguments.config;
  const std::vector<PlannedStep> plan = plan_pipeline(file, arguments, parse);
  for (size_t i = 0; i < plan.size(); ++i) {
    const Step& step = plan[i].step;
    const std::string title =
        fmt::format("task {} of {}, {}", i + 1, plan.size(), step.task().name);
    if (arguments.dry_run) {
      print_result(plan_text(plan[i], i + 1, arguments));
    } else if (plan[i].state == PlannedStep::State::done || step.is_done()) {
      note("{}: is finished, and skipped", title);
      print_result(step.record().value().printed);
    } else {
      note("{}: {}", title, step.task().words[0]);
      with_context("task " + step.task().name, [&] { run_step(step); });
    }
  }
  if (!arguments.dry_run) note("all {} tasks are finished", plan.size());
}

}  // namespace ingot
