#include "launcher/pipeline/plan.h"

#include <set>

#include "io/console.h"
#include "launcher/cli/settings.h"
#include "launcher/devices.h"
#include "launcher/pipeline/digests.h"
#include "launcher/pipeline/task_list.h"
#include "models/run_files.h"

namespace ingot {
namespace {

using State = PlannedStep::State;

// The model that a training will give, without its weights.
ModelFile stand_in(const PlannedStep& maker) {
  return {.weights = {},
          .description = maker.description,
          .settings = maker.settings.value().tree(),
          .source = maker.step.output()};
}

// One step, against those before it.
class StepCheck {
 public:
  StepCheck(PlannedStep& planned, std::span<const PlannedStep> earlier)
      : planned_(planned), step_(planned.step), earlier_(earlier) {}

  std::vector<std::string> problems() && {
    collect_errors(problems_, [&] { check(); });
    return std::move(problems_);
  }

 private:
  // Those that write it, or that write the folds that it holds.
  std::vector<const PlannedStep*> makers_of(const fs::path& path) const {
    std::vector<const PlannedStep*> makers;
    for (const PlannedStep& other : earlier_) {
      const fs::path name = other.step.output().filename();
      if (other.step.writes(path) || (other.step.trains() && name.string().starts_with("fold_") &&
                                      other.step.writes(path / name)))
        makers.push_back(&other);
    }
    return makers;
  }
  // Notes who makes it. Gives whether they still have to.
  bool awaits(const fs::path& path) {
    bool pending = false;
    for (const PlannedStep* maker : path.empty() ? decltype(makers_of(path))() : makers_of(path)) {
      if (std::ranges::count(planned_.uses, maker->step.task().name) == 0)
        planned_.uses.push_back(maker->step.task().name);
      pending = pending || maker->state != State::done;
    }
    return pending;
  }

  void check_places() const {
    if (const fs::path& log = step_.task().log.file; !log.empty())
      check_can_be_folder(fs::absolute(log).parent_path());
    if (step_.output().empty()) return;
    for (const PlannedStep& other : earlier_) {
      const std::string& name = other.step.task().name;
      if (other.step.output() == step_.output())
        refuse("task {} writes to {} too. Give each its own", name, step_.output().string());
      const fs::path& data = other.step.command().arguments.data;
      if (step_.command().action == predict && other.step.trains() && !data.empty() &&
          step_.output().string().starts_with((resolved(data) / "").string()))
        refuse("{}: lies in the data of task {}. Choose another output", step_.output().string(),
               name);
    }
  }

  // Whether an earlier run's checkpoint can go on as the task now says.
  void check_resumption() {
    const fs::path config = step_.output() / kConfigFile;
    planned_.changes_model = !holds_model(step_.output());
    if (!fs::exists(step_.output() / kCheckpointFile) || !fs::exists(config)) return;
    const Settings before = stored_settings(read_document(config), config);
    const Arguments arguments = step_.command().completed().arguments;
    const Settings after = resumed_settings(train_request(arguments, settings_of(arguments)),
                                            before, /*has_checkpoint=*/true);
    for (const char* key : {"steps", "epochs"}) {
      if (before.has(key) && before[key].value != after[key].value) planned_.changes_model = true;
    }
    for (const fs::path& model : starting_models(after)) {
      for (const PlannedStep* maker : makers_of(model)) {
        if (maker->changes_model)
          refuse(
              "{}: was trained from the model of task {}, which is about to change. Remove it to "
              "train again",
              step_.output().string(), maker->step.task().name);
      }
    }
    step_.check_origins();
  }

  void check() {
    check_places();
    Command command = step_.command();
    Arguments& given = command.arguments;
    bool waits = false;
    for (const fs::path* path : input_paths(given)) waits = awaits(*path) || waits;
    const TaskRecord last = step_.record().value_or(TaskRecord());
    for (const auto& [path, digest] : last.read_files) waits = awaits(path) || waits;
    awaits_settings_ =
        std::erase_if(given.assignments, [&](auto& one) { return awaits(assigned_path(one)); }) > 0;
    if (!waits && !awaits_settings_ && step_.is_done()) {
      planned_.state = State::done;
      return;
    }
    if (step_.record()) planned_.state = State::begun;
    collect_errors(problems_, [&] { step_.check_output(); });
    if (step_.trains() && !awaits(given.config))
      collect_errors(problems_, [&] { check_resumption(); });

    stand_in_for_awaited(given);
    command = command.completed();
    if (command.action == run_training || command.action == ingot::check ||
        command.action == bench) {
      check_recipe(command);
    } else {
      check_use_of_model(command);
    }
  }

  // What nothing can stand in for is left out of the check.
  void stand_in_for_awaited(Arguments& given) {
    const auto leave_out = [&](fs::path& path) {
      path.clear();
      is_partial_ = true;
    };
    if (awaits(given.config)) leave_out(given.config);
    std::vector<std::pair<std::string, fs::path*>> models{{"pretrained", &given.pretrained}};
    for (const auto& [flag, owners] : family_flags()) {
      if (!flag.setting.empty() && given.flags.paths.contains(flag.name))
        models.emplace_back(flag.setting, &given.flags.paths.at(flag.name));
    }
    for (const auto& [key, path] : models) {
      if (!awaits(*path)) continue;
      const std::vector<const PlannedStep*> makers = makers_of(*path);
      if (makers.size() == 1 && !makers[0]->description.is_null()) {
        pending_models_[key] = stand_in(*makers[0]);
      } else {
        leave_out(*path);
      }
    }
  }

  void check_recipe(const Command& command) {
    const Arguments& arguments = command.arguments;
    const Settings& settings = planned_.settings.emplace(settings_of(arguments));
    collect_errors(problems_, [&] { static_cast<void>(Devices(arguments.device, settings)); });
    if (command.action == bench) return;
    if (awaits_settings_ || awaits(arguments.data)) {
      require_inputs(arguments);
      return;
    }
    DataCheck found = check_training(settings, arguments.data, pending_models_);
    problems_.insert(problems_.end(), found.problems.begin(), found.problems.end());
    planned_.details = std::move(found.plan);
    // A run that is only resumed has settings that its task does not give.
    if (!is_partial_ && arguments.restates_settings)
      planned_.description = std::move(found.description);
  }

  // Whether all are there now.
  bool require_inputs(Arguments arguments) {
    arguments.model.clear();
    bool ready = true;
    for (const fs::path* path : input_paths(arguments)) {
      const bool pending = awaits(*path);
      if (!pending && !fs::exists(*path))
        problems_.push_back(
            fmt::format("{}: does not exist, and no earlier task writes it", path->string()));
      ready = ready && !pending && fs::exists(*path);
    }
    return ready;
  }

  // Nothing if it is still to come, and not even its settings can be told.
  std::optional<ModelFile> used_model(const Arguments& arguments) {
    if (step_.task().makes_model) return std::nullopt;
    if (!awaits(arguments.model)) return open_model(arguments.model, arguments.folds);
    std::vector<ModelFile> folds;
    for (const PlannedStep* maker : makers_of(arguments.model)) {
      if (!maker->step.trains()) {
        problems_.push_back(fmt::format("its model is the output of task {}, which trains none",
                                        maker->step.task().name));
      } else if (maker->settings) {
        folds.push_back(stand_in(*maker));
      }
    }
    if (folds.empty()) return std::nullopt;
    const auto is_described = [](const ModelFile& fold) { return !fold.description.is_null(); };
    ModelFile model = folds[0];
    if (arguments.folds.empty() && std::ranges::all_of(folds, is_described)) {
      model.other_folds.assign(folds.begin() + 1, folds.end());
    } else {
      model.description = nullptr;
    }
    return model;
  }

  void check_use_of_model(const Command& command) {
    const Arguments& arguments = command.arguments;
    const bool ready = require_inputs(arguments);
    std::optional<ModelFile> model;
    std::optional<Settings> settings;
    collect_errors(problems_, [&] {
      model = used_model(arguments);
      if (model) settings = settings_of(*model, arguments);
    });
    const ModelFile* described =
        model && settings && !model->description.is_null() ? &*model : nullptr;
    if (!settings && !step_.task().recipe.empty())
      settings = with_changes(builtin_recipe(step_.task().recipe), arguments);
    if (!settings || command.action == export_model) return;
    collect_errors(problems_, [&] { static_cast<void>(Devices(arguments.device, *settings)); });

    const Family& family = family_of(*settings);
    if (command.action == evaluate) {
      collect_errors(problems_, [&] { check_scored_out(arguments, *settings); });
      if (ready && described && !awaits_settings_)
        family.evaluate(*described, *settings, evaluation_request(arguments), nullptr);
      return;
    }
    PredictionRequest request = prediction_request(arguments);
    if (!ready) request = {{{}, request.out, request.overwrite}};
    std::ranges::move(family.check_inputs(described, *settings, request),
                      std::back_inserter(problems_));
  }

  PlannedStep& planned_;
  const Step& step_;
  std::span<const PlannedStep> earlier_;
  std::vector<std::string> problems_;
  PendingModels pending_models_;
  bool awaits_settings_ = false;  // some name an earlier task's output, and are left out
  bool is_partial_ = false;       // so is a configuration file, or a starting model
};

}  // namespace

std::vector<PlannedStep> plan_pipeline(const fs::path& file, const Arguments& arguments,
                                       const CommandParser& parse) {
  auto [tasks, problems] = read_pipeline(file, arguments.assignments);
  const auto context =
      std::make_shared<PipelineContext>(PipelineContext{as_utf8(file.filename()), {}, arguments});
  for (const PipelineTask& task : tasks) {
    if (!task.log.file.empty()) context->logs.insert(resolved(task.log.file));
  }
  std::vector<PlannedStep> plan;
  std::set<std::string> warnings;
  std::set<std::string> found;
  {
    // The tasks say the rest as they run.
    const DivertedNotes only_warnings([&](const std::string& line) {
      if (line.starts_with("warning")) warnings.insert(line);
    });
    for (const PipelineTask& task : tasks) {
      std::vector<std::string> own;
      collect_errors(own, [&] {
        PlannedStep planned{{task, parse(task.words), context}};
        own = StepCheck(planned, plan).problems();
        plan.push_back(std::move(planned));
      });
      for (const std::string& problem : own) {
        if (found.insert(problem).second)
          problems.push_back(fmt::format("task {}: {}", task.name, problem));
      }
    }
  }
  if (arguments.dry_run) std::ranges::for_each(warnings, post_note);
  refuse_problems(file, problems);
  if (plan.empty()) refuse("{}: has no task to run. Add one, or switch one on", file.string());
  return plan;
}

}  // namespace ingot
