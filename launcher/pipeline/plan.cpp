#include "launcher/pipeline/plan.h"

#include <set>

#include "io/console.h"
#include "launcher/cli/settings.h"
#include "launcher/pipeline/digests.h"
#include "launcher/pipeline/task_list.h"
#include "models/run_files.h"

namespace ingot {
namespace {

using State = PlannedStep::State;

// Returns the model that a training task will produce, without its weights.
ModelFile pending_model(const PlannedStep& producer) {
  return {.weights = {},
          .description = producer.description,
          .settings = producer.settings.value().tree(),
          .provenance = producer.provenance,
          .source = producer.step.output()};
}

// Checks one step, given the steps that come before it.
class StepCheck {
 public:
  StepCheck(PlannedStep& planned, std::span<const PlannedStep> earlier)
      : planned_(planned), step_(planned.step), earlier_(earlier) {}

  std::vector<std::string> problems() && {
    collect_errors(problems_, [&] { check(); });
    return std::move(problems_);
  }

 private:
  // Returns the earlier steps that write this path, or that train the folds inside it.
  std::vector<const PlannedStep*> producers_of(const fs::path& path) const {
    std::vector<const PlannedStep*> producers;
    for (const PlannedStep& other : earlier_) {
      const fs::path name = other.step.output().filename();
      if (other.step.writes(path) || (other.step.trains() && name.string().starts_with("fold_") &&
                                      other.step.writes(path / name)))
        producers.push_back(&other);
    }
    return producers;
  }
  // Adds the path's producers to `uses`, and returns whether any of them has yet to finish.
  bool awaits(const fs::path& path) {
    if (path.empty()) return false;
    bool pending = false;
    for (const PlannedStep* producer : producers_of(path)) {
      if (std::ranges::count(planned_.uses, producer->step.task().name) == 0)
        planned_.uses.push_back(producer->step.task().name);
      pending = pending || producer->state != State::done;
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

  // Refuses if an earlier run's checkpoint cannot be resumed with the task's present settings.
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
      for (const PlannedStep* producer : producers_of(model)) {
        if (producer->changes_model)
          refuse(
              "{}: was trained from the model of task {}, which is about to change. Remove it to "
              "train again",
              step_.output().string(), producer->step.task().name);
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

    replace_pending_inputs(given);
    command = command.completed();
    if (command.action == run_training || command.action == ingot::check ||
        command.action == bench) {
      check_recipe(command);
    } else if (command.action == evaluate_masks) {
      require_inputs(command.arguments);
    } else {
      check_use_of_model(command);
    }
  }

  // Replaces each starting model that an earlier task has yet to train with its metadata. A pending
  // configuration file, or a model whose metadata is unknown, is left out of the check.
  void replace_pending_inputs(Arguments& given) {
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
      const std::vector<const PlannedStep*> producers = producers_of(*path);
      if (producers.size() == 1 && !producers[0]->description.is_null()) {
        pending_models_[key] = pending_model(*producers[0]);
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
    // A run that has begun keeps its split, which a new run might not be allowed.
    std::optional<ModelFile> checkpoint;
    if (step_.trains() && fs::exists(step_.output() / kCheckpointFile))
      checkpoint = read_model(step_.output() / kCheckpointFile);
    DataCheck found = check_training(settings, arguments.data, pending_models_,
                                     checkpoint ? &*checkpoint : nullptr);
    problems_.insert(problems_.end(), found.problems.begin(), found.problems.end());
    planned_.details = std::move(found.plan);
    // With `resume`, the run keeps settings that the task omits, so its metadata is unknown.
    if (is_partial_ || !arguments.restates_settings) return;
    planned_.description = std::move(found.description);
    planned_.provenance = std::move(found.provenance);
  }

  // Reports inputs that are missing and have no producer. Returns whether all inputs are ready.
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

  // Returns the task's model, which has no weights if it is yet to be trained. Returns nothing if
  // not even its settings are known.
  std::optional<ModelFile> used_model(const Arguments& arguments) {
    if (step_.task().makes_model) return std::nullopt;
    if (!awaits(arguments.model)) {
      const bool is_whole = std::ranges::none_of(
          arguments.other_models, [&](const fs::path& other) { return awaits(other); });
      return is_whole ? model_of(arguments) : open_model(arguments.model, arguments.folds);
    }
    std::vector<ModelFile> folds;
    for (const PlannedStep* producer : producers_of(arguments.model)) {
      if (producer->step.command().action == evaluate) continue;  // it may write an ensemble
      if (!producer->step.trains()) {
        problems_.push_back(fmt::format("its model is the output of task {}, which trains none",
                                        producer->step.task().name));
      } else if (producer->settings) {
        folds.push_back(pending_model(*producer));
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
  bool awaits_settings_ = false;  // a --set names a pending output, and is left out
  bool is_partial_ = false;       // a pending configuration file or model is left out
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
    // Keep only the warnings, since the tasks print their other notes when they run.
    const ScopedNoteHandler only_warnings([&](const std::string& line) {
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
