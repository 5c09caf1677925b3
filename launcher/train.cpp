#include "launcher/train.h"

#include "io/console.h"
#include "io/digest.h"
#include "io/text.h"
#include "launcher/processes.h"
#include "launcher/ranks.h"
#include "launcher/results.h"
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

class Run {
 public:
  // Only the first process holds the folder, and writes.
  Run(const TrainRequest& request, const Callbacks& callbacks, bool writes)
      : request_(request),
        callbacks_(callbacks),
        folder_(writes ? std::make_unique<RunFolder>(request.out, request.resume) : nullptr),
        settings_(request.settings) {
    if (const fs::path path = request.out / kCheckpointFile; request.resume && fs::exists(path)) {
      checkpoint_ = read_model_in_run(path);
      if (folder_) resume_folder();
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
    const auto plan =
        runtime.group.once_per_process([&] { return checked_plan(settings_, context); });
    note("{}", plan->overview);
    Trainer trainer(*plan, runtime);
    Callbacks callbacks = callbacks_;
    callbacks.on_checkpoint = [&](const fs::path& checkpoint) {
      save_notes(plan->cases);
      if (callbacks_.on_checkpoint) callbacks_.on_checkpoint(checkpoint);
    };
    TrainingLoop loop(trainer, request_.out / kCheckpointFile, callbacks);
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
      write_file(folder_->config(), {kConfigHeading, to_yaml_text(settings_.tree())});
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
    ModelFile model;
    Evaluation evaluation;
    std::string cases = "training";
    try {
      model = read_model_in_run(result_.model);
      // A test split is scored only here, once the weights are chosen.
      Subset split = Subset::all;
      if (const Provenance own = Provenance::of(model); !own.test.digests.empty()) {
        split = Subset::test, cases = "test";
      } else if (!own.validation.digests.empty()) {
        split = Subset::validation, cases = "held-out";
      }
      Runtime runtime = Devices(request_.device, settings_).open(0, /*alone=*/true);
      const bool keeps_masks = family_of(settings_).predictor.ensembles;
      evaluation =
          evaluate_model(model, stored_settings(settings_.tree(), model.source),
                         {request_.data, split, keeps_masks ? folder_->validation() : ""}, runtime);
    } catch (const InputError& error) {  // the data passed every check before training
      throw std::runtime_error(
          fmt::format("the model is saved, but could not be scored: {}", error.what()));
    }
    const std::string result = fmt::format("{} on the {} cases", evaluation.headline(), cases);
    write_results(request_.out, evaluation,
                  {result + (cases == "training" ? ", since none was held out" : ""),
                   warnings_.messages(),
                   {{"Recipe", settings_["recipe"].text()},
                    {"Data", request_.data.string()},
                    {"Device", device_description_}},
                   log_records_,
                   {{"Model", model.description}, {"Settings", settings_.tree()}}});
    note("{} ({})", result, evaluation.precision());
    note("report: {}", folder_->report().string());
    result_.metrics = evaluation.metrics;
    return result_;
  }

 private:
  void resume_folder() {
    if (!Provenance::of(*checkpoint_).has_digests) folder_->refuse_newer_files();
    if (!fs::exists(folder_->warnings())) return;
    const Json earlier = read_document(folder_->warnings());
    for (const Json& message : earlier) warnings_.add(Setting{"", message}.text());
  }

  // These may name cases, so they lie beside the checkpoint and not in it.
  void save_notes(const RunCases& cases) {
    if (!std::exchange(has_saved_split_, true))
      write_file(folder_->split(), {to_json_text(split_names(cases), 1), "\n"});
    if (const Json messages = warnings_.messages(); !messages.empty())
      write_file(folder_->warnings(), {to_json_text(messages, 1), "\n"});
  }

  void save_model(const Trainer& trainer, const MetricsLog& log) {
    // The scores of a shorter run must not stay beside this model if its own scoring is stopped.
    discard(folder_->report());
    discard(folder_->scores());
    if (const auto& discard_evaluation = family_of(settings_).discard_evaluation)
      discard_evaluation(folder_->validation());
    write_model(result_.model = folder_->model(), trainer.final_model());
    device_description_ = describe(trainer.runtime);
    log_records_ = log.records();
  }

  WarningLog warnings_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  const TrainRequest& request_;
  const Callbacks& callbacks_;
  std::unique_ptr<RunFolder> folder_;
  Settings settings_;
  std::optional<ModelFile> checkpoint_, pretrained_;
  TrainResult result_;
  bool has_saved_split_ = false;
  // save_model keeps these for the report, which is written after the trainer is gone.
  std::string device_description_;
  std::vector<Json> log_records_;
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
  // Without its config.yaml a run does not know its paths, and takes any that are given.
  Settings fixed = before;
  for (const Setting& was : before) {
    if (was.value == kLocalPath && !after[was.key].text().empty())
      fixed.override_with({{was.key, after[was.key].value}}, was.source);
  }
  roles_of(after).refuse_changes(
      fixed, after, Schema::kFreeOnResume,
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

DataCheck check_training(Settings settings, const fs::path& data, PendingModels pending_models,
                         const ModelFile* checkpoint) {
  family_of(settings).schema(settings);  // throws, so a bad setting is not listed as bad data
  DataCheck result;
  std::optional<ModelFile> pretrained;
  collect_errors(result.problems, [&] {
    if (checkpoint) return;
    pretrained = read_pretrained(settings, pending_models);
    if (pretrained) inherit_mirroring(settings, *pretrained);
  });
  try {
    const RunPlan plan = checked_plan(settings, {.data = data,
                                                 .checkpoint = checkpoint,
                                                 .pretrained = pretrained ? &*pretrained : nullptr,
                                                 .pending_models = std::move(pending_models)});
    if (result.problems.empty()) return {{}, plan.summary, plan.description, plan.provenance};
  } catch (const DataProblems& found) {
    std::ranges::copy(found.problems, std::back_inserter(result.problems));
  } catch (const InputError& error) {
    result.problems.emplace_back(error.what());
  }
  return result;
}

}  // namespace ingot
