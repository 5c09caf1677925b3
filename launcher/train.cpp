#include "launcher/train.h"

#include "io/console.h"
#include "io/digest.h"
#include "io/text.h"
#include "launcher/processes.h"
#include "launcher/ranks.h"
#include "launcher/run_folder.h"
#include "launcher/training_loop.h"
#include "models/recipes.h"
#include "models/training/pretrained.h"

namespace ingot {
namespace {

void announce_resumption(const Trainer& trainer, const ModelFile& checkpoint) {
  const int64_t done = trainer.optimizer.steps_done();
  const int64_t total = trainer.plan.steps;
  if (total < done)
    refuse("the run has done {} steps, so it cannot end at {}. Raise --steps", done, total);
  if (total == done)
    return note("the run has done all its {} steps. Pass a larger --steps to extend it", done);
  note("resuming from step {} of {}", done, total);
  if (first_format_version(&checkpoint) == 1)
    note("the run began in Ingot 0.1.0, and trains as it did there: see CHANGELOG.md");
  // The oldest checkpoints lack total_steps, but their setting is always a number.
  const Json steps_before =
      checkpoint.training_state.value("total_steps", checkpoint.settings.value("steps", Json()));
  if (steps_before == total) return;
  note("the run's length changes from {} to {} steps, so the learning rate is now {:.4g}",
       steps_before.dump(), total, trainer.optimizer.rate_at(done));
}

// Two hosts may hold different copies of the data, or of the run's folder.
void require_same_start(const Trainer& trainer) {
  if (trainer.runtime.group.size() == 1) return;
  Digest weights;
  for (const auto& [name, tensor] : trainer.current_model().weights) weights.add(tensor.bytes());
  require_agreement(trainer.runtime.group,
                    {{"the data's checksum", trainer.plan.data_digest},
                     {"the step to start from", trainer.optimizer.steps_done()},
                     {"the weights' checksum", weights.hex()}},
                    "Every process must see the same --data, and the same --out when it resumes");
}

// Returns a curve for each logged metric, except breakdowns such as "pseudo_dice/liver" and metrics
// that were always 0.
std::vector<Curve> curves_of(const std::vector<Json>& records) {
  std::vector<Curve> curves;
  for (const Json& record : records) {
    for (const auto& [key, value] : record.items()) {
      if (key == "step" || key == "time" || key.find('/') != std::string::npos ||
          !value.is_number() || !std::isfinite(value.get<double>())) {
        continue;
      }
      std::string name = key;
      std::ranges::replace(name, '_', ' ');
      auto curve = std::ranges::find(curves, name, &Curve::name);
      if (curve == curves.end()) curve = curves.insert(curve, {name, {}});
      curve->points.push_back({record.at("step").get<double>(), value.get<double>()});
    }
  }
  std::erase_if(curves, [](const Curve& c) {
    return std::ranges::all_of(c.points, [](auto& p) { return p[1] == 0; });
  });
  // The loss comes first, and then the validation metrics, which have the fewest points.
  if (!curves.empty())
    std::ranges::stable_sort(curves.begin() + 1, curves.end(), {},
                             [](auto& c) { return c.points.size(); });
  return curves;
}

// Formats the family's main metric, as in "dice 0.8512".
std::string headline(const Evaluation& evaluation) {
  const auto first = evaluation.metrics.begin();
  const auto value = first->get<double>();
  return first.key() + (std::isnan(value) ? " undefined" : fmt::format(" {:.4f}", value));
}

class Run {
 public:
  // Only the first process holds the folder, and writes.
  Run(const TrainRequest& request, const Callbacks& callbacks, bool writes)
      : request_(request),
        callbacks_(callbacks),
        folder_(writes ? std::make_unique<RunFolder>(request.out, request.resume) : nullptr),
        settings_(request.settings) {
    if (const fs::path path = request.out / kCheckpointFile; request.resume && fs::exists(path)) {
      checkpoint_ = read_model(path);
      settings_ = resumed_settings(request, stored_settings(checkpoint_->settings, path), true);
      return;
    }
    if (const fs::path config = request.out / kConfigFile; fs::exists(config))
      settings_ = resumed_settings(request, stored_settings(read_document(config), config), false);
    pretrained_ = read_pretrained(settings_);
    if (pretrained_) inherit_mirroring(settings_, *pretrained_);
  }

  const Settings& settings() const { return settings_; }

  void train_rank(Runtime& runtime) {
    const RunContext context{request_.data,
                             cache_folder(request_.device),
                             request_.out,
                             &runtime,
                             checkpoint_ ? &*checkpoint_ : nullptr,
                             pretrained_ ? &*pretrained_ : nullptr};
    const auto plan = runtime.group.once_per_process(
        [&] { return family_of(settings_).plan_run(settings_, context); });
    note("{}", plan->overview);
    Trainer trainer(*plan, runtime);
    TrainingLoop loop(trainer, settings_.tree(), request_.out / kCheckpointFile, callbacks_);
    if (checkpoint_) {
      loop.restore(*checkpoint_);
      announce_resumption(trainer, *checkpoint_);
    } else {
      trainer.start_from(context.pretrained);
      if (request_.resume && !request_.restates_settings && !plan->config.resumes_pretrained)
        note("{} has no checkpoint yet, so training starts from step {}", request_.out.string(),
             trainer.optimizer.steps_done());
    }
    require_same_start(trainer);

    std::optional<MetricsLog> log;
    if (runtime.group.is_first()) {
      checkpoint_.reset();
      pretrained_.reset();
      write_file(folder_->config(), {RunFolder::kConfigHeading, to_yaml_text(settings_.tree())});
      log.emplace(request_.out, trainer.optimizer.steps_done());
    }
    with_collectives(runtime, [&] { loop.run(log ? &*log : nullptr); });
    if (runtime.group.local_rank() > 0) return;
    result_ = {loop.steps_done() == plan->steps, loop.steps_done(),
               log ? folder_->checkpoint() : fs::path()};
    if (log && result_.finished) save_model(trainer, *log);
  }

  // Scores the model as it was saved, so the report describes the file that the user will get.
  TrainResult conclude() {
    if (result_.model.empty()) return result_;
    note("model: {}, after {}", result_.model.string(),
         format_duration(
             std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count()));
    Json description;
    Evaluation evaluation;
    try {
      const ModelFile model = read_model(result_.model);
      description = model.description;
      Runtime runtime = Devices(request_.device, settings_).open(0, /*alone=*/true);
      const Family& family = family_of(settings_);
      evaluation =
          family.evaluate(model, stored_settings(model.settings, model.source),
                          {request_.data, has_validation_ ? Subset::validation : Subset::all,
                           family.predictor.ensembles ? folder_->validation() : fs::path()},
                          &runtime);
    } catch (const InputError& error) {  // the data passed every check before training
      throw std::runtime_error(
          fmt::format("the model is saved, but could not be scored: {}", error.what()));
    }
    write_report(evaluation, description);
    note("{} on the {} cases", headline(evaluation), has_validation_ ? "held-out" : "training");
    note("report: {}", folder_->report().string());
    result_.metrics = evaluation.metrics;
    return result_;
  }

 private:
  void save_model(const Trainer& trainer, const MetricsLog& log) {
    ModelFile model = trainer.final_model();
    model.settings = settings_.tree();
    // The scores of a shorter run must not stay beside this model if its own scoring is stopped.
    discard(folder_->report());
    if (const auto& discard_evaluation = family_of(settings_).discard_evaluation)
      discard_evaluation(folder_->validation());
    write_model(result_.model = folder_->model(), std::move(model));
    device_description_ = describe(trainer.runtime);
    log_records_ = log.records();
    has_validation_ = trainer.plan.has_validation;
  }

  void write_report(const Evaluation& evaluation, const Json& description) const {
    const Json settings = settings_.tree();
    const char* cases =
        has_validation_ ? "the held-out cases" : "the training cases, since none was held out";
    Report report;
    report.facts({{"Result", fmt::format("{} on {}", headline(evaluation), cases)},
                  {"Recipe", settings.at("recipe").get<std::string>()},
                  {"Data", request_.data.string()},
                  {"Device", device_description_}});
    report.heading("Training, by step");
    report.charts(curves_of(log_records_));
    report.append(evaluation.report);
    report.heading("Details");
    report.listing("Model", to_yaml_text(description));
    report.listing("Settings", to_yaml_text(settings));
    write_file(folder_->report(), {report.html(fs::canonical(request_.out).filename().string())});
  }

  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  const TrainRequest& request_;
  const Callbacks& callbacks_;
  std::unique_ptr<RunFolder> folder_;
  Settings settings_;
  std::optional<ModelFile> checkpoint_, pretrained_;
  TrainResult result_;
  // save_model keeps these for the report, which is written after the trainer is gone.
  std::string device_description_;
  std::vector<Json> log_records_;
  bool has_validation_ = false;
};

}  // namespace

Settings resumed_settings(const TrainRequest& request, const Settings& before,
                          bool has_checkpoint) {
  if (before["recipe"].value != request.settings["recipe"].value)
    refuse("{}: is a run of the recipe {}. Name that one, or choose another --out",
           request.out.string(), before["recipe"].value.dump());
  Settings after = request.restates_settings ? request.settings : before;
  for (const Setting& given : request.settings) {
    if (!given.is_default()) after.override_with({{given.key, given.value}}, given.source);
  }
  if (!has_checkpoint) return after;
  keep_earlier_defaults(before, after);
  roles_of(after).refuse_changes(
      before, after, Schema::kFreeOnResume,
      fmt::format("{}: a resumed run keeps its settings", request.out.string()));
  return after;
}

TrainResult train(const TrainRequest& request, const Callbacks& callbacks) {
  std::optional<ScopedLineFilter> messages;
  if (callbacks.on_message) {
    messages.emplace([&](const std::string& line) {
      const std::scoped_lock lock(callback_mutex());
      callbacks.on_message(line.substr(0, line.size() - 1));
      return false;
    });
  }
  std::optional<Run> run;
  const auto work = [&](Processes* processes) {
    run.emplace(request, callbacks, !processes || processes->in_run().index == 0);
    // Building the schema refuses a bad setting before any device opens.
    family_of(run->settings()).schema(run->settings());
    on_each_device(
        request.device, run->settings(), processes,
        [&](Runtime& runtime) { run->train_rank(runtime); }, callbacks.on_fatal);
  };
  among_processes(&request.settings, work, callbacks.on_fatal);
  return run->conclude();
}

DataCheck check_training(Settings settings, const fs::path& data, PendingModels pending_models) {
  family_of(settings).schema(settings);  // throws, so a bad setting is not listed as bad data
  DataCheck result;
  std::optional<ModelFile> pretrained;
  collect_errors(result.problems, [&] {
    pretrained = read_pretrained(settings, pending_models);
    if (pretrained) inherit_mirroring(settings, *pretrained);
  });
  try {
    const RunPlan plan =
        family_of(settings).plan_run(settings, {.data = data,
                                                .pretrained = pretrained ? &*pretrained : nullptr,
                                                .pending_models = std::move(pending_models)});
    if (result.problems.empty()) return {{}, plan.summary, plan.description};
  } catch (const DataProblems& found) {
    std::ranges::copy(found.problems, std::back_inserter(result.problems));
  } catch (const InputError& error) {
    result.problems.emplace_back(error.what());
  }
  return result;
}

}  // namespace ingot
