#include "models/star/task.h"

#include "io/console.h"
#include "models/pretrained.h"
#include "models/run_batch.h"
#include "models/star/face_supply.h"
#include "models/star/predictor.h"
#include "models/star/scores.h"
#include "models/star/trainer.h"

namespace ingot::star {
namespace {

constexpr const char* kBestWeights = "best.";

Survey survey_of(const Settings& settings, const TrainingOptions& options, const fs::path& data,
                 const fs::path& cache) {
  const std::string wanted =
      settings.is_auto("data.validation") ? "" : settings.text("data.validation");
  return {Dataset(data, settings, wanted, nullptr), options, cache};
}

void warn_of_unknown_points(const Survey& survey, const TrainingOptions& options) {
  const Scheme& scheme = survey.description.scheme;
  if (scheme.opposite.empty() && options.augmentation.mirror > 0)
    warn(fmt::format(
        "no definition has {} points, so faces are not mirrored. Set landmarks.flip_pairs",
        scheme.count));
  if (scheme.edges.empty() && options.architecture.attention)
    note("the network has no edge maps, since landmarks.edges gives none");
}

int batch_size_of(const TrainingOptions& options, int faces, const ModelFile* checkpoint,
                  int ranks) {
  const int batch = stored_batch(checkpoint).value_or(std::max(options.batch, ranks));
  if (std::min(batch, faces) < ranks)
    refuse("a batch has {} faces, which is fewer than the {} ranks. Use fewer devices",
           std::min(batch, faces), ranks);
  if (batch > faces) note("batch_size is lowered to the {} faces that there are", faces);
  if (batch > options.batch)
    note("batch_size is raised to {}, so that each rank has a face", batch);
  return std::min(batch, faces);
}

class StarTask final : public Task {
 public:
  StarTask(std::shared_ptr<const Survey> survey, const fs::path& cache, int batch,
           const Settings& settings, Runtime& runtime)
      : survey_(std::move(survey)),
        options_(settings),
        group_(runtime.group),
        faces_(survey_->dataset.count(false)),
        steps_per_epoch_(faces_ / batch),
        trainer_(survey_->description, options_.loss, batch,
                 update_options(settings, options_.length.total_steps(steps_per_epoch_), batch),
                 runtime),
        order_(*runtime.device, {DType::i32, {faces_}}),
        supply_(*survey_, options_, cache, trainer_.shard, runtime),
        draw_(supply_.store().batch_graph(
                  {options_.seed, options_.architecture.size, batch, trainer_.shard.first,
                   steps_per_epoch_, options_.augmentation},
                  trainer_.optimizer.step_counter(), order_, trainer_.batch),
              runtime),
        validated_(group_.shard_of(int(survey_->held_out.size()))) {
    trainer_.start_from_seed(options_.seed);
    if (!has_validation()) return;
    const int at_once = std::clamp(validated_.count, 1, prediction_batch(settings));
    for (ParameterStore* store : {&trainer_.store, trainer_.optimizer.average()}) {
      if (store) judged_.push_back({store, {survey_->description, *store, at_once, runtime}});
    }
  }

  void start_from(const ModelFile& pretrained) {
    // Upstream takes whatever fits. Without the first layer, nothing would.
    const ReinitPolicy renewal{[](const std::string& name) { return name != "pre.0.conv.weight"; }};
    trainer_.start_from(with_pretrained(trainer_.store.save(), pretrained, renewal));
  }

  Optimizer& optimizer() override { return trainer_.optimizer; }
  int64_t total_steps() const override { return options_.length.total_steps(steps_per_epoch_); }
  int64_t steps_per_epoch() const override { return steps_per_epoch_; }

  void prepare_batch(const StepPart& part) override {
    if (const int64_t epoch = part.step / steps_per_epoch_;
        std::exchange(ordered_epoch_, epoch) != epoch)
      order_.upload(HostTensor::of(epoch_order(faces_, options_.seed, epoch)));
    supply_.bring(part.step);
    draw_.run();
  }
  void train_step(const StepPart& /*part*/) override { trainer_.step.run(); }

  Json end_epoch(int64_t steps_done) override {
    Json figures = Json::object();
    if (steps_done / steps_per_epoch_ % options_.validate_every != 0 && steps_done != total_steps())
      return figures;
    for (const auto& [store, network] : judged_) {
      const bool averaged = store != &trainer_.store;
      const Scores scores = validate(network);
      const Json own = scores.figures();
      for (const auto& [name, value] : own.items())
        figures[(averaged ? "validation_ema_" : "validation_") + name] = value;
      if (scores.nme() < (best_ ? best_->nme : INFINITY))
        best_ = {steps_done, scores.nme(), averaged, store->save()};
    }
    return figures;
  }

  bool has_validation() const override { return !survey_->held_out.empty(); }
  ModelFile model() const override {
    if (!best_) return model_of(trainer_.store.save(), trainer_.optimizer.steps_done());
    ModelFile result = model_of(best_->weights, best_->step);
    result.description["best"] = best_->to_json();
    return result;
  }
  ModelFile checkpoint() const override {
    ModelFile result = model_of(trainer_.store.save(), trainer_.optimizer.steps_done());
    result.training_state = {{"data_digest", survey_->digest}, {"batch", trainer_.shard.total}};
    if (best_) {
      result.training_state["best"] = best_->to_json();
      result.training_tensors = with_prefix(best_->weights, kBestWeights);
    }
    return result;
  }
  void restore(const ModelFile& checkpoint) override {
    check_same_data(checkpoint, survey_->digest);
    if (const Json* best = find_member(checkpoint.training_state, "best")) {
      best_ = {best->at("step"), best->at("validation_nme"), best->at("ema"),
               under_prefix(checkpoint.training_tensors, kBestWeights)};
      trainer_.store.load(best_->weights);  // only to refuse damaged ones now, and not at the end
    }
    trainer_.store.load(without_buffers(checkpoint.weights));
  }

 private:
  struct Judged {
    const ParameterStore* store;
    CropNetwork network;
  };
  struct Best {
    int64_t step;
    double nme;
    bool averaged;
    NamedTensors weights;

    Json to_json() const { return {{"step", step}, {"validation_nme", nme}, {"ema", averaged}}; }
  };

  ModelFile model_of(NamedTensors weights, int64_t steps) const {
    const Description& description = survey_->description;
    return {with_buffers(std::move(weights), description.architecture, description.scheme, steps),
            description.to_json()};
  }

  // As upstream's validation, against landmarks that are kept within the crop.
  Scores validate(const CropNetwork& network) const {
    const Scheme& scheme = survey_->description.scheme;
    const float edge = float(options_.architecture.size) - 0.5F;
    std::vector<const Picture*> crops(validated_.count);
    for (int i = 0; i < validated_.count; ++i)
      crops[i] = &survey_->held_out[validated_.first + i].picture;
    std::vector<float> errors(validated_.total);
    int face = validated_.first;
    for (const Landmarks& found : network.locate(crops)) {
      Points truth = survey_->held_out[face].points;
      for (auto& [x, y] : truth) x = std::clamp(x, -0.5F, edge), y = std::clamp(y, -0.5F, edge);
      errors[face++] = float(face_error(found.points, truth, scheme));
    }
    group_.all_reduce(errors);
    return {{errors.begin(), errors.end()}, scheme.threshold};
  }

  std::shared_ptr<const Survey> survey_;
  TrainingOptions options_;
  ProcessGroup group_;
  int faces_;
  int steps_per_epoch_;  // the faces that would not fill a last batch wait for another epoch
  Trainer trainer_;
  Variable order_;
  int64_t ordered_epoch_ = -1;
  FaceSupply supply_;
  Program draw_;
  Shard validated_;
  std::vector<Judged> judged_;
  std::optional<Best> best_;
};

}  // namespace

DataCheck check_faces(const Settings& settings, const CheckRequest& request) {
  const TrainingOptions options(settings);
  read_pretrained(settings, nullptr, request.pending_models);
  const Survey survey = survey_of(settings, options, request.data, {});
  if (!survey.dataset.problems.empty()) return {survey.dataset.problems, {}};
  warn_of_unknown_points(survey, options);
  const int faces = survey.dataset.count(false);
  const int batch = batch_size_of(options, faces, nullptr, 1);
  Json plan{{"format", name_of(survey.dataset.format)},
            {"photographs", survey.dataset.photos.size()},
            {"training_faces", faces},
            {"held_out_faces", survey.held_out.size()},
            {"batch_size", batch},
            {"steps", options.length.total_steps(faces / batch)},
            {"data_bytes", 3 * survey.training_pixels}};
  plan.update(survey.description.to_json());
  plan.erase("held_out");
  return {{}, plan, survey.description.to_json()};
}

std::unique_ptr<Task> make_task(const Settings& settings, const TaskRequest& request,
                                Runtime& runtime) {
  const TrainingOptions options(settings);
  const std::optional<ModelFile> pretrained = read_pretrained(settings, request.checkpoint);
  const auto survey = runtime.group.once_per_process(
      [&] { return survey_of(settings, options, request.data, request.cache); });
  const Dataset& dataset = survey->dataset;
  refuse_problems(request.data, dataset.problems);
  note("faces: {} to train on, {} held out{}; {} points ({}), from {}", dataset.count(false),
       dataset.count(true),
       dataset.count(true) > 0 ? " (" + survey->description.held_out_from + ")" : "",
       dataset.scheme.count, dataset.scheme.name, name_of(dataset.format));
  warn_of_unknown_points(*survey, options);
  const int batch =
      batch_size_of(options, dataset.count(false), request.checkpoint, runtime.group.size());

  try {
    auto task = std::make_unique<StarTask>(survey, request.cache, batch, settings, runtime);
    if (pretrained) task->start_from(*pretrained);
    return task;
  } catch (const OutOfMemory& error) {
    refuse(
        "{} faces at once are too many for {}: {}. Lower batch_size, run.data_gb or "
        "data.largest_face, or use more devices",
        runtime.group.shard_of(batch).count, runtime.device->description(), error.what());
  }
}

}  // namespace ingot::star
