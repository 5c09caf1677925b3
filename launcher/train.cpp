#include "io/console.h"
#include "io/text.h"
#include "launcher/commands.h"
#include "launcher/devices.h"
#include "launcher/recipes.h"
#include "launcher/run_folder.h"
#include "launcher/run_report.h"
#include "launcher/training_loop.h"

namespace ingot {
namespace {

// A resumed run starts from its own settings, so its flags need not be typed again.
Settings run_settings(const Arguments& arguments, const RunFolder& folder,
                      const std::optional<Model>& checkpoint) {
  const Settings defaults = recipe_defaults(arguments);
  if (!checkpoint && !fs::exists(folder.config())) return with_changes(defaults, arguments);

  const Settings before = checkpoint
                              ? stored_settings(checkpoint->settings, checkpoint->source)
                              : stored_settings(read_document(folder.config()), folder.config());
  if (before.raw("recipe") != defaults.raw("recipe")) {
    refuse("{}: is a run of the recipe {}. Name that one, or choose another --out",
           folder.path().string(), before.raw("recipe").dump());
  }
  Settings after = with_changes(before, arguments);
  if (checkpoint) {
    refuse_changes(
        before, after,
        {"steps", "epochs", "schedule.period", "validation_batches", "prediction.", "run."},
        fmt::format("{}: a resumed run keeps its settings", folder.path().string()));
  }
  return after;
}

void announce_resumption(Task& task, int64_t done, const Model& checkpoint) {
  const int64_t total = task.total_steps();
  if (total < done)
    refuse("the run has done {} steps, so it cannot end at {}. Raise --steps", done, total);
  if (total == done)
    return note("the run has done all its {} steps. Pass a larger --steps to extend it", done);
  note("resuming from step {} of {}", done, total);
  // A checkpoint without this figure is a U-Net's, whose setting is always a number.
  const Json steps_before =
      checkpoint.training_state.value("total_steps", checkpoint.settings.value("steps", Json()));
  if (steps_before == total) return;
  note("the run's length changes from {} to {} steps, so the learning rate is now {:.4g}",
       steps_before.dump(), total, task.optimizer().rate_at(done));
}

// Scores the model as it was saved, so the report describes the file that the user will get.
void write_report(RunSummary run, const Arguments& arguments, const Settings& settings,
                  const RunFolder& folder, Runtime& runtime) {
  const Model model = read_model(folder.model());
  run.description = model.description;
  run.evaluation = family_of(settings).evaluate(
      model, settings, arguments.data, run.held_out ? Split::validation : Split::all, runtime);
  write_file(folder.report(), {run_report(run)});
  note("{} on the {} cases", headline(run.evaluation), run.held_out ? "held-out" : "training");
  note("report: {}", folder.report().string());
}

}  // namespace

void train(const Arguments& arguments) {
  const auto started = std::chrono::steady_clock::now();
  const RunFolder folder(arguments.out, arguments.resume);
  std::optional<Model> checkpoint;
  if (fs::exists(folder.checkpoint())) checkpoint = read_model(folder.checkpoint());
  const Settings settings = run_settings(arguments, folder, checkpoint);
  const LoopOptions options(settings);
  Runtime runtime = open_runtime(arguments, settings);
  RunSummary summary{
      fs::canonical(folder.path()).filename(),
      arguments.data,
      fmt::format("{}, in {}", runtime.device->description(), precision_name(runtime.dtype)),
      settings.tree(),
      {},
      {},
      false,
      {}};
  {
    const auto task =
        family_of(settings).make_task(settings,
                                      {arguments.data, cache_folder(arguments), folder.path(),
                                       checkpoint ? &*checkpoint : nullptr},
                                      runtime);
    TrainingLoop loop(*task, *runtime.device, options, summary.settings, folder.checkpoint());
    if (checkpoint) {
      loop.restore(*checkpoint);
      announce_resumption(*task, loop.steps_done(), *checkpoint);
      checkpoint.reset();
    } else if (arguments.resume) {
      note("{} has no checkpoint yet, so training starts from step 0", folder.path().string());
    }
    write_file(folder.config(), {RunFolder::kConfigHeading, to_yaml_text(summary.settings)});
    MetricsLog log(folder.path(), loop.steps_done());
    if (!loop.run(log)) {
      throw std::runtime_error(fmt::format(
          "interrupted at step {}, which is saved. Pass --resume to go on", loop.steps_done()));
    }
    Model model = task->model();
    model.settings = summary.settings;
    write_model(folder.model(), std::move(model));
    summary.records = log.records();
    summary.held_out = task->holds_cases_out();
  }  // frees the device for prediction
  note("model: {}, after {}", folder.model().string(),
       format_duration(
           std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count()));
  try {
    write_report(std::move(summary), arguments, settings, folder, runtime);
  } catch (const InputError& error) {  // the data passed every check before training
    throw std::runtime_error(
        fmt::format("the model is saved, but could not be scored: {}", error.what()));
  }
}

}  // namespace ingot
