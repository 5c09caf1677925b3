#include "io/console.h"
#include "io/digest.h"
#include "io/text.h"
#include "launcher/commands.h"
#include "launcher/processes.h"
#include "launcher/ranks.h"
#include "launcher/recipes.h"
#include "launcher/run_folder.h"
#include "launcher/run_report.h"
#include "launcher/training_loop.h"
#include "models/pretrained.h"

namespace ingot {
namespace {

std::optional<ModelFile> read_checkpoint(const Arguments& arguments) {
  const fs::path path = arguments.out / kCheckpointFile;
  if (!arguments.resume || !fs::exists(path)) return std::nullopt;
  return read_model(path);
}

// A resumed run starts from its own settings, so its flags need not be typed again.
Settings run_settings(const Arguments& arguments, const std::optional<ModelFile>& checkpoint) {
  const fs::path config = arguments.out / kConfigFile;
  if (!checkpoint && !fs::exists(config))
    return with_pretrained_mirroring(with_changes(recipe_defaults(arguments), arguments));

  const Settings before = checkpoint ? stored_settings(checkpoint->settings, checkpoint->source)
                                     : stored_settings(read_document(config), config);
  return resumed_settings(arguments, before, checkpoint.has_value());
}

// A pipeline, or a job script with upstream's file, states a run's settings afresh when it resumes.
// What the run took from its pretrained model, or from the defaults of format 1, is no change.
void keep_earlier_defaults(const Settings& before, Settings& after) {
  const Json then_and_now{{"augmentation.rotation_degrees", {0.3927, 22.5}},
                          {"depth.focal", {{2250, 2800}, "auto"}},
                          {"finetuning.eta", {nullptr, 1}},
                          {"network.slots", {50, "auto"}},
                          {"resume_pretrained", {false, true}},
                          {"seed", {0, 1111}}};
  const auto keep = [&](const std::string& key) {
    after.override_with({{key, before.raw(key)}}, before.source_of(key));
  };
  for (const auto& [key, values] : then_and_now.items()) {
    if (!after.has(key) || after.raw(key) != values[1]) continue;
    const bool was_default = values[0].is_null() || before.raw(key) == values[0];  // null is any
    if (was_default && (after.is_default(key) || key == "resume_pretrained")) keep(key);
  }
  for (const char* key : kMirroringKeys) {
    if (after.has(key) && after.is_default(key) && !before.text("pretrained").empty()) keep(key);
  }
}

void announce_resumption(Task& task, int64_t done, const ModelFile& checkpoint) {
  const int64_t total = task.total_steps();
  if (total < done)
    refuse("the run has done {} steps, so it cannot end at {}. Raise --steps", done, total);
  if (total == done)
    return note("the run has done all its {} steps. Pass a larger --steps to extend it", done);
  note("resuming from step {} of {}", done, total);
  if (began_in_format_1(&checkpoint))
    note("the run began in Ingot 0.1.0, and trains as it did there: see CHANGELOG.md");
  // A checkpoint without this figure is a U-Net's, whose setting is always a number.
  const Json steps_before =
      checkpoint.training_state.value("total_steps", checkpoint.settings.value("steps", Json()));
  if (steps_before == total) return;
  note("the run's length changes from {} to {} steps, so the learning rate is now {:.4g}",
       steps_before.dump(), total, task.optimizer().rate_at(done));
}

// Two hosts may hold different copies of the data, or of the run's folder.
void require_same_start(const Task& task, const TrainingLoop& loop, const ProcessGroup& group) {
  if (group.size() == 1) return;
  const ModelFile state = task.checkpoint();
  Digest weights;
  for (const auto& [name, tensor] : state.weights) weights.add(tensor.bytes());
  require_agreement(group,
                    {{"the data's checksum", state.training_state.at("data_digest")},
                     {"the step to start from", loop.steps_done()},
                     {"the weights' checksum", weights.hex()}},
                    "Every process must see the same --data, and the same --out when it resumes");
}

class Run {
 public:
  // Only the first process holds the folder, and writes.
  Run(const Arguments& arguments, bool writes)
      : arguments_(arguments),
        folder_(writes ? std::make_unique<RunFolder>(arguments.out, arguments.resume) : nullptr),
        checkpoint_(read_checkpoint(arguments)),
        settings_(run_settings(arguments, checkpoint_)),
        options_(settings_) {}

  const Settings& settings() const { return settings_; }

  void train_rank(Runtime& runtime) {
    const fs::path& out = arguments_.out;
    const auto task = family_of(settings_).make_task(
        settings_,
        {arguments_.data, cache_folder(arguments_), out, checkpoint_ ? &*checkpoint_ : nullptr},
        runtime);
    TrainingLoop loop(*task, runtime, options_, settings_.tree(), out / kCheckpointFile);
    if (checkpoint_) {
      loop.restore(*checkpoint_);
      announce_resumption(*task, loop.steps_done(), *checkpoint_);
    } else if (resumes_pretrained(settings_)) {
      loop.continue_from(read_pretrained(settings_, nullptr).value());
    } else if (arguments_.resume && !arguments_.restates_settings) {
      note("{} has no checkpoint yet, so training starts from step {}", out.string(),
           loop.steps_done());
    }
    require_same_start(*task, loop, runtime.group);
    if (!runtime.group.is_first()) return with_collectives(runtime, [&] { loop.run(nullptr); });

    checkpoint_.reset();
    write_file(folder_->config(), {RunFolder::kConfigHeading, to_yaml_text(settings_.tree())});
    MetricsLog log(out, loop.steps_done());
    with_collectives(runtime, [&] {
      if (!loop.run(&log)) interrupted_at_ = loop.steps_done();
    });
    if (interrupted_at_) return;
    ModelFile model = task->model();
    model.settings = settings_.tree();
    // The scores of a shorter run must not stay beside this model if its own scoring is stopped.
    discard(folder_->report());
    family_of(settings_).discard_evaluation(folder_->validation());
    write_model(folder_->model(), std::move(model));
    summary_ = {fs::canonical(out).filename(),
                arguments_.data,
                describe(runtime),
                settings_.tree(),
                {},
                log.records(),
                task->has_validation(),
                {}};
  }

  // Scores the model as it was saved, so the report describes the file that the user will get.
  void conclude() {
    if (!folder_) return;
    if (interrupted_at_) {
      throw std::runtime_error(fmt::format(
          "interrupted at step {}, which is saved. Pass --resume to go on", *interrupted_at_));
    }
    note("model: {}, after {}", folder_->model().string(),
         format_duration(
             std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count()));
    try {
      const ModelFile model = read_model(folder_->model());
      Runtime runtime = Devices(arguments_, settings_).open(0, /*alone=*/true);
      summary_.description = model.description;
      const Family& family = family_of(settings_);
      summary_.evaluation =
          family.evaluate(model, stored_settings(model.settings, model.source),
                          {arguments_.data, summary_.held_out ? Subset::validation : Subset::all,
                           family.cross_validates() ? folder_->validation() : fs::path()},
                          runtime);
    } catch (const InputError& error) {  // the data passed every check before training
      throw std::runtime_error(
          fmt::format("the model is saved, but could not be scored: {}", error.what()));
    }
    write_file(folder_->report(), {run_report(summary_)});
    note("{} on the {} cases", headline(summary_.evaluation),
         summary_.held_out ? "held-out" : "training");
    note("report: {}", folder_->report().string());
  }

 private:
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  const Arguments& arguments_;
  std::unique_ptr<RunFolder> folder_;
  std::optional<ModelFile> checkpoint_;
  Settings settings_;
  LoopOptions options_;
  std::optional<int64_t> interrupted_at_;
  RunSummary summary_{};
};

}  // namespace

Settings resumed_settings(const Arguments& arguments, const Settings& before, bool has_checkpoint) {
  const Settings defaults = recipe_defaults(arguments);
  if (before.raw("recipe") != defaults.raw("recipe")) {
    refuse("{}: is a run of the recipe {}. Name that one, or choose another --out",
           arguments.out.string(), before.raw("recipe").dump());
  }
  Settings after = with_changes(arguments.restates_settings ? defaults : before, arguments);
  if (!has_checkpoint) return with_pretrained_mirroring(after);
  keep_earlier_defaults(before, after);
  std::vector<std::string> free = location_keys();
  // These two may move. Whether the run had them decides its plan.
  std::erase_if(free, [&](const std::string& key) {
    return (key == "pretrained" || key == "plan.file") && before.has(key) &&
           before.text(key).empty() != after.text(key).empty();
  });
  free.insert(free.end(), {"steps", "epochs", "schedule.period", "validation_batches",
                           "metric.tolerance_mm", "prediction.", "run."});
  refuse_changes(before, after, free,
                 fmt::format("{}: a resumed run keeps its settings", arguments.out.string()));
  return after;
}

void train(const Arguments& arguments) {
  std::optional<Run> run;
  among_processes(arguments, [&](Processes* processes) {
    run.emplace(arguments, !processes || processes->in_run().index == 0);
    on_each_device(arguments, run->settings(), processes,
                   [&](Runtime& runtime) { run->train_rank(runtime); });
  });
  run->conclude();
}

}  // namespace ingot
