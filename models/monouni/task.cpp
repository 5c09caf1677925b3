#include "models/monouni/task.h"

#include "io/console.h"
#include "models/batch_counters.h"
#include "models/monouni/detector.h"
#include "models/monouni/first_weights.h"
#include "models/monouni/frame_supply.h"
#include "models/monouni/ground.h"
#include "models/monouni/run_plan.h"
#include "models/monouni/scores.h"
#include "models/monouni/task_weights.h"
#include "models/monouni/trainer.h"
#include "models/monouni/upstream_files.h"
#include "models/monouni/validator.h"
#include "models/pretrained.h"
#include "models/progress.h"

namespace ingot::monouni {
namespace {

constexpr const char* kTally = "term_tally";

bool trains_on_tilted_cameras(const Dataset& dataset) {
  return std::ranges::any_of(dataset.trained, is_tilted, &Frame::camera);
}

Description description_of(const Dataset& dataset, const TrainingOptions& options) {
  Description description = options.description;
  description.tilted = trains_on_tilted_cameras(dataset);
  description.held_out = dataset.held_out;
  if (dataset.scored.empty()) description.held_out->frames = 0;
  return description;
}

class DetectionTask final : public Task {
 public:
  DetectionTask(std::shared_ptr<const Dataset> dataset, const RunPlan& plan,
                const Settings& settings, const TaskRequest& request, Runtime& runtime)
      : dataset_(std::move(dataset)),
        options_(settings),
        description_(description_of(*dataset_, options_)),
        plan_(plan),
        threshold_(threshold_of(settings)),
        always_ramps_(began_in_format_1(request.checkpoint)),
        group_(runtime.group),
        scorer_(*dataset_, description_.classes, {settings, description_.classes}),
        files_(settings, group_.is_first() ? request.run : fs::path(), [this] { return model(); }),
        trainer_(options_, plan.batch, update_options(settings, plan.steps), runtime) {
    if (!options_.weighs_equally)
      measure_.emplace(trainer_.measuring_graph(options_, group_), runtime);
    if (has_validation()) validator_.emplace(dataset_->scored, options_, trainer_.store, runtime);
    supply_.emplace(dataset_->trained, options_, trainer_.shard, trainer_.batch, runtime);
  }

  void start_from(const std::optional<ModelFile>& pretrained) const {
    load_first_weights(trainer_.store, pretrained, options_);
  }

  Optimizer& optimizer() override { return trainer_.optimizer; }
  int64_t total_steps() const override { return plan_.steps; }
  int64_t steps_per_epoch() const override { return plan_.steps_per_epoch; }

  void begin() override {
    files_.at_start();
    if (!history_.empty()) return reweigh(trainer_.optimizer.steps_done());
    if (measure_) {
      Progress progress("measuring the first loss, step", plan_.steps_per_epoch);
      for (int64_t step = 0; step < plan_.steps_per_epoch; ++step) {
        supply_->draw(step);
        measure_->run();
        progress.advance();
      }
    }
    close_epoch(trainer_.optimizer.steps_done());
  }
  void prepare_batch(const StepPart& part) override { supply_->draw(part.step); }
  void train_step(const StepPart& /*part*/) override { trainer_.step.run(); }

  Json end_epoch(int64_t steps_done) override {
    Json figures = Json::object();
    if (const std::optional<Terms> means = trainer_.mean_terms()) {
      for (size_t i = 0; i < kTermNames.size(); ++i) {
        figures[kTermNames[i]] = (*means)[i];
        figures[fmt::format("weight/{}", kTermNames[i])] = weights_[i];
      }
    }
    // The last epoch may be cut short, and goes on if the run is extended.
    const bool whole = steps_done % plan_.steps_per_epoch == 0;
    if (whole) close_epoch(steps_done);
    const bool last = steps_done == plan_.steps;
    if (validator_ && (last || epochs_done() % options_.validate_every == 0))
      figures.update(validate());
    if (whole) {
      files_.after_epoch(epochs_done(), [&] {
        return with_progress(checkpoint(), trainer_.optimizer, plan_.steps_per_epoch);
      });
    }
    if (last) files_.at_end(std::max(best_precision_, 0.0));
    return figures;
  }

  bool has_validation() const override { return !dataset_->scored.empty(); }
  ModelFile model() const override {
    return {with_batch_counters(trainer_.store.save(), trainer_.optimizer.steps_done()),
            description_.to_json()};
  }
  ModelFile checkpoint() const override {
    ModelFile result = model();
    result.training_state = {{"data_digest", dataset_->digest},
                             {"batch", plan_.batch},
                             {"term_history", history_},
                             {"first_epoch", first_epoch_},
                             {"best_precision", best_precision_}};
    result.training_tensors[kTally] = trainer_.tally.download();
    return result;
  }
  void restore(const ModelFile& checkpoint) override {
    check_same_data(checkpoint, dataset_->digest);
    trainer_.store.load(without_batch_counters(checkpoint.weights));
    history_ = checkpoint.training_state.at("term_history").get<std::vector<Terms>>();
    first_epoch_ = checkpoint.training_state.value("first_epoch", 0);
    best_precision_ = checkpoint.training_state.at("best_precision");
    const auto tally = checkpoint.training_tensors.find(kTally);
    if (history_.empty() || tally == checkpoint.training_tensors.end() ||
        TensorType{tally->second.dtype(), tally->second.shape(), Layout::channels} !=
            trainer_.tally.type())
      refuse("it lacks the history of its loss. Restore it from a copy");
    trainer_.tally.upload(tally->second);
    reweigh(trainer_.optimizer.steps_done());
  }

  // Without the history of the loss, the weights of its terms start again, as upstream's do.
  void continue_from(const ModelFile& pretrained) override {
    if (const Json* history = find_member(pretrained.training_state, "term_history"))
      history_ = history->get<std::vector<Terms>>();
    first_epoch_ = trainer_.optimizer.steps_done() / plan_.steps_per_epoch -
                   std::max<int64_t>(std::ssize(history_) - 1, 0);
  }

 private:
  int64_t epochs_done() const { return first_epoch_ + std::ssize(history_) - 1; }

  void close_epoch(int64_t steps_done) {
    history_.push_back(
        trainer_.mean_terms().value_or(history_.empty() ? Terms{} : history_.back()));
    trainer_.clear_tally();
    reweigh(steps_done);
  }
  void reweigh(int64_t steps_done) {
    const int64_t left =
        ceil_div(plan_.steps, plan_.steps_per_epoch) - steps_done / plan_.steps_per_epoch;
    const int64_t epochs = std::ssize(history_) - 1 + left;
    // The 3D terms weigh nothing at first, and so would never be learnt in so short a run.
    const bool too_short = epochs <= kLastEpochIn2d + 1 && !always_ramps_;
    weights_ = options_.weighs_equally || too_short ? equal_weights()
                                                    : hierarchical_weights(history_, epochs);
    trainer_.weigh(weights_);
  }

  // Each rank has moved its own, and the first's are the model's.
  void adopt_first_ranks_statistics() const {
    NamedTensors weights = trainer_.store.save();
    for (auto& [name, tensor] : weights) {
      if (name.find(".running_") == std::string::npos) continue;
      if (!group_.is_first()) std::ranges::fill(tensor.values<float>(), 0.F);
      group_.all_reduce(tensor.values<float>());
    }
    trainer_.store.load(weights);
  }
  Json validate() {
    if (group_.size() > 1 && !options_.synchronises_norms) adopt_first_ranks_statistics();
    auto [loss, found] = validator_->run(threshold_);
    const std::vector<JudgedFrame> judged = scorer_.judge(std::move(found));
    const Json coco = scorer_.coco(judged);
    if (const double precision = coco.at(kCocoMean); precision > best_precision_) {
      best_precision_ = precision;
      files_.on_best(coco);
    }
    return {{"validation_loss", loss},
            {"validation_ap3d", kitti_precision(judged, scorer_.headline(judged)).average},
            {"validation_coco_map", coco.at(kCocoMean)}};
  }

  std::shared_ptr<const Dataset> dataset_;
  TrainingOptions options_;
  Description description_;
  RunPlan plan_;
  float threshold_;
  bool always_ramps_;  // a run of format 1 ramps up the 3D terms' weights, however short it is
  ProcessGroup group_;
  Scorer scorer_;
  UpstreamFiles files_;
  Trainer trainer_;
  std::optional<Program> measure_;
  std::optional<Validator> validator_;
  std::optional<FrameSupply>
      supply_;  // last, since its budget is a share of the memory that is left
  std::vector<Terms> history_;
  int64_t first_epoch_ = 0;  // of that history
  Terms weights_{};
  double best_precision_ = -1;
};

// Or a bad one would show only once the data has been read.
TrainingOptions checked_options(const Settings& settings) {
  TrainingOptions options(settings);
  static_cast<void>(MetricOptions(settings, options.description.classes));
  static_cast<void>(UpstreamFiles(settings, {}, {}));
  threshold_of(settings);
  settings.choice("data.scored", {"all", "val"});
  resumes_pretrained(settings);
  return options;
}

std::vector<std::string> ground_problems_of(const Dataset& dataset) {
  std::vector<std::string> problems = ground_problems(dataset.trained, false);
  std::ranges::move(ground_problems(dataset.scored, trains_on_tilted_cameras(dataset)),
                    std::back_inserter(problems));
  return problems;
}

}  // namespace

DataCheck check_frames(const Settings& given, const CheckRequest& request) {
  const Classes classes = checked_options(given).description.classes;
  const std::optional<ModelFile> pretrained =
      read_pretrained(given, nullptr, request.pending_models);
  const Dataset dataset(request.data, given, classes, Purpose::training);
  if (!dataset.problems.empty()) return {dataset.problems, {}};
  const Settings settings = fitted_to(dataset, given, nullptr, pretrained);
  const TrainingOptions options(settings);
  const Json targets = count_targets(dataset, options);
  if (const auto problems = ground_problems_of(dataset); !problems.empty()) return {problems, {}};

  static_cast<void>(Scorer(dataset, classes, {settings, classes}));
  const RunPlan run(dataset, options, 1);
  int64_t bytes = 0;
  for (const Frame& frame : dataset.trained) bytes += frame.bytes();
  Json plan{{"layout", dataset.layout == FolderLayout::kitti ? "KITTI or Rope3D" : "M-fast"},
            {"training_frames", dataset.trained.size()},
            {"held_out_frames", dataset.scored.size()},
            {"depth_maps", std::ranges::count_if(dataset.trained,
                                                 [](auto& f) { return !f.files.depths.empty(); })},
            {"targets", targets},
            {"batch_size", run.batch},
            {"steps", run.steps},
            {"data_bytes", bytes}};
  const Json description = description_of(dataset, options).to_json();
  plan.update(description);
  plan.erase("held_out");
  return {{}, plan, description};
}

std::unique_ptr<Task> make_task(const Settings& given, const TaskRequest& request,
                                Runtime& runtime) {
  const Classes classes = checked_options(given).description.classes;
  const std::optional<ModelFile> pretrained = read_pretrained(given, request.checkpoint);
  const auto dataset = runtime.group.once_per_process(
      [&] { return Dataset(request.data, given, classes, Purpose::training); });
  refuse_problems(request.data, dataset->problems);
  const Settings settings = fitted_to(*dataset, given, request.checkpoint, pretrained);
  const TrainingOptions options(settings);
  const Json targets = count_targets(*dataset, options);
  if (!request.checkpoint) refuse_problems(request.data, ground_problems_of(*dataset));
  note("frames: {} to train on, {} held out; targets: {}", dataset->trained.size(),
       dataset->scored.size(), to_json_text(targets));
  const RunPlan plan(*dataset, options, runtime.group.size(), request.checkpoint);

  try {
    auto task = std::make_unique<DetectionTask>(dataset, plan, settings, request, runtime);
    if (!request.checkpoint) task->start_from(pretrained);
    return task;
  } catch (const OutOfMemory& error) {
    refuse(
        "{} frames at once are too many for {}: {}. Lower the batch, network.size or run.data_gb",
        runtime.group.shard_of(plan.batch).count, runtime.device->description(), error.what());
  }
}

}  // namespace ingot::monouni
