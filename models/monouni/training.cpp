// MonoUNI's step, the weighting of its loss from epoch to epoch, the files that its upstreams
// write, and its plans for a run and for a benchmark.
#include "models/monouni/training.h"

#include "engine/ops/detection/frames.h"
#include "io/console.h"
#include "models/monouni/family.h"
#include "models/training/trainer.h"

namespace ingot::monouni {
namespace {

constexpr const char* kTermSums = "term_tally";

// The training step alone, which is all that a benchmark needs.
class Network : public Module {
 public:
  Network(Trainer& trainer, const TrainingConfig& config)
      : Module(trainer),
        batch(allocate_batch(trainer.shard.count, config, trainer.runtime.dtype,
                             std::bind_front(&Trainer::input, &trainer))),
        config_(config),
        device_weights_(*trainer.runtime.device, ops::WeighTerms::weights_type()),
        term_sums_(*trainer.runtime.device, ops::WeighTerms::terms_type()) {
    trainer.compile([&](const Scope& scope) { return loss(scope); });
    weigh(equal_weights());
  }

  void complete(ModelFile& model, int64_t steps_done) const override {
    model.weights = with_batch_counters(std::move(model.weights), steps_done);
  }

  const StoredBatch batch;

 protected:
  // Also adds each term of the loss, and a step count of 1, to `term_sums_`.
  Value loss(const Scope& scope) const {
    const Norms norms = config_.training_norms(trainer_.runtime.group);
    const Batch in = read_batch(scope.graph(), batch);
    const Trunk maps = trunk(scope, in.image, config_.description, norms);
    const RegionHeads heads =
        region_heads(scope, maps.feature, in.slots, in.views, config_.description, norms);
    const Loss all = loss_of(maps.heat, heads, in, scope.read(device_weights_), Over::all_ranks);
    scope.graph().write(emit(ops::Add{}, scope.read(term_sums_), all.terms), term_sums_);
    return all.total;
  }

  // The 3D heads are paused while their terms have zero weight, or weight decay would erase them.
  void weigh(const Terms& weights) {
    weights_ = weights;
    device_weights_.upload(weights_tensor(weights));
    trainer_.optimizer.pause(std::ranges::max(std::span(weights).subspan(Term::kOffset3d)) == 0);
  }

  TrainingConfig config_;
  Terms weights_{};
  Variable device_weights_, term_sums_;
};

class Training final : public Network {
 public:
  Training(Trainer& trainer, std::shared_ptr<const Dataset> dataset, const TrainingConfig& config,
           Evaluator evaluator, fs::path run, bool always_ramps)
      : Network(trainer, config),
        dataset_(std::move(dataset)),
        evaluator_(std::move(evaluator)),
        run_(trainer.runtime.group.is_first() ? std::move(run) : fs::path()),
        always_ramps_(always_ramps) {
    if (!config.weighs_equally) {
      Graph graph;
      loss(Scope(graph, trainer.store));
      measure_.emplace(graph, trainer.runtime);
    }
    if (trainer.plan.has_validation())
      validation_.emplace(dataset_->scored, config, trainer.store, trainer.runtime);
    loader_ = make_loader(dataset_->trained, config, trainer.shard, batch, trainer.runtime);
  }

  void start_from(const ModelFile* pretrained) override {
    load_first_weights(trainer_.store, pretrained, config_);
  }
  void load(int64_t number) override { loader_->load(number); }

  // The weighting needs each term's value before training, which takes a forward-only epoch.
  void on_train_start() override {
    if (writes_mfast())
      write_file(run_ / "config.json", {to_json_text(config_.schema.tree(), 4), "\n"});
    if (!history_.empty()) return reweigh(trainer_.optimizer.steps_done());
    if (measure_) {
      Progress progress("measuring the first loss, step", trainer_.plan.steps_per_epoch);
      for (int64_t step = 0; step < trainer_.plan.steps_per_epoch; ++step) {
        loader_->load(step);
        measure_->run();
        progress.advance();
      }
    }
    close_epoch(trainer_.optimizer.steps_done());
  }

  Json training_metrics(const EpochEnd& epoch) override {
    Json metrics = Json::object();
    if (const std::optional<Terms> means = mean_terms()) {
      for (size_t i = 0; i < kTermNames.size(); ++i) {
        metrics[kTermNames[i]] = (*means)[i];
        metrics[fmt::format("weight/{}", kTermNames[i])] = weights_[i];
      }
    }
    // A partial epoch stays open, because it continues if the run is extended.
    if (epoch.is_whole) close_epoch(epoch.steps_done);
    return metrics;
  }

  // Extending a run can change the length of an epoch, so the history counts them.
  int64_t epochs_done(int64_t /*steps_done*/) const override {
    return first_epoch_ + std::ssize(history_) - 1;
  }

  Json validate(const EpochEnd& /*epoch*/, bool /*ema*/) override {
    if (trainer_.runtime.group.size() > 1 && !config_.synchronises_norms)
      adopt_first_ranks_statistics();
    auto [mean_loss, detections] = validation_->run(config_.threshold);
    const std::vector<EvalFrame> evaluated = evaluator_.eval_frames(std::move(detections));
    const Json coco = evaluator_.coco(evaluated);
    if (const double precision = coco.at(kCocoMean); precision > best_precision_) {
      best_precision_ = precision;
      if (writes_mfast()) write_mfast_best(coco);
    }
    return {{"validation_loss", mean_loss},
            {"validation_ap3d", kitti_precision(evaluated, evaluator_.headline(evaluated)).average},
            {"validation_coco_map", coco.at(kCocoMean)}};
  }

  // The snapshots are whole checkpoints, which upstream's `resume_model` goes on from.
  void on_epoch_end(const EpochEnd& epoch) override {
    const int every = config_.trainer.snapshot_every;
    if (const int64_t done = epochs_done(epoch.steps_done);
        !run_.empty() && epoch.is_whole && every > 0 && done % every == 0) {
      make_folder(run_ / "checkpoints");
      remove_partial_files(run_ / "checkpoints");
      write(fmt::format("checkpoints/checkpoint_epoch_{}", done), trainer_.checkpoint());
    }
    if (epoch.is_last && writes_mfast())
      write(fmt::format("{}_map_{:.2f}_last", config_.mfast_name, std::max(best_precision_, 0.0)),
            trainer_.current_model());
  }

  void save_state(ModelFile& checkpoint) const override {
    checkpoint.training_state.update({{"term_history", history_},
                                      {"first_epoch", first_epoch_},
                                      {"best_precision", best_precision_}});
    checkpoint.training_tensors[kTermSums] = term_sums_.download();
  }

  void load_state(const ModelFile& checkpoint) override {
    history_ = checkpoint.training_state.at("term_history").get<std::vector<Terms>>();
    first_epoch_ = checkpoint.training_state.value("first_epoch", 0);
    best_precision_ = checkpoint.training_state.at("best_precision");
    const auto sums = checkpoint.training_tensors.find(kTermSums);
    if (history_.empty() || sums == checkpoint.training_tensors.end() ||
        TensorType{sums->second.dtype(), sums->second.shape(), Layout::channels} !=
            term_sums_.type())
      refuse("it lacks the history of its loss. Restore it from a copy");
    term_sums_.upload(sums->second);
    reweigh(trainer_.optimizer.steps_done());
  }

  // Without the history of the loss, the weights of its terms start again, as upstream's do.
  void continue_from(const ModelFile& pretrained) override {
    if (const Json* history = find_member(pretrained.training_state, "term_history"))
      history_ = history->get<std::vector<Terms>>();
    first_epoch_ = trainer_.optimizer.steps_done() / trainer_.plan.steps_per_epoch -
                   std::max<int64_t>(std::ssize(history_) - 1, 0);
  }

 private:
  // Returns the means over this epoch's finite steps, or nothing if it has had none.
  std::optional<Terms> mean_terms() const {
    const HostTensor sums = term_sums_.download();
    const double steps = sums.values<float>().back();
    if (steps == 0) return std::nullopt;
    Terms means;
    for (size_t i = 0; i < means.size(); ++i) means[i] = sums.values<float>()[i] / steps;
    return means;
  }

  void close_epoch(int64_t steps_done) {
    history_.push_back(mean_terms().value_or(history_.empty() ? Terms{} : history_.back()));
    term_sums_.upload(HostTensor(DType::f32, term_sums_.type().shape));
    reweigh(steps_done);
  }

  void reweigh(int64_t steps_done) {
    const RunPlan& plan = trainer_.plan;
    const int64_t left =
        ceil_div(plan.steps, plan.steps_per_epoch) - steps_done / plan.steps_per_epoch;
    const int64_t epochs = std::ssize(history_) - 1 + left;
    // The 3D terms weigh nothing at first, and so would never be learnt in so short a run.
    const bool too_short = epochs <= kLastEpochIn2d + 1 && !always_ramps_;
    weigh(config_.weighs_equally || too_short ? equal_weights()
                                              : hierarchical_weights(history_, epochs));
  }

  // Unsynchronised batch norms keep running statistics for each rank. The model takes rank 0's.
  void adopt_first_ranks_statistics() const {
    const ProcessGroup& group = trainer_.runtime.group;
    NamedTensors weights = trainer_.store.save();
    for (auto& [name, tensor] : weights) {
      if (name.find(".running_") == std::string::npos) continue;
      if (!group.is_first()) std::ranges::fill(tensor.values<float>(), 0.F);
      group.all_reduce(tensor.values<float>());
    }
    trainer_.store.load(weights);
  }

  bool writes_mfast() const { return !run_.empty() && !config_.mfast_name.empty(); }

  void write_mfast_best(const Json& coco) const {
    write(config_.mfast_name + "_map_best", trainer_.current_model());
    std::string text;
    for (const auto& [key, value] : coco.items())
      text += fmt::format("metric/{} : {}\n", key, value.get<double>());
    const std::string data = (fs::path(config_.data_name) / "").parent_path().filename();
    write_file(run_ / (data + "_mAP_best.txt"), {text});
  }

  void write(const std::string& name, ModelFile model) const {
    write_model(run_ / (name + ".safetensors"), std::move(model));
  }

  std::shared_ptr<const Dataset> dataset_;
  Evaluator evaluator_;
  fs::path run_;                    // empty on all ranks but the first, which alone writes
  bool always_ramps_;               // a run of format 1 ramps up the 3D terms however short it is
  std::optional<Program> measure_;  // the loss without its gradients
  std::optional<ValidationPass> validation_;
  std::unique_ptr<DataLoader> loader_;
  std::vector<Terms> history_;  // see hierarchical_weights
  int64_t first_epoch_ = 0;     // the epoch at which `history_` starts
  double best_precision_ = -1;
};

constexpr int kUsualObjects = 24;  // for each benchmark frame; only RoIAlign's time depends on it
constexpr int kFrameWidth = 1920, kFrameHeight = 1080;
constexpr Camera kRoadsideCamera{2760, 2940, 970, 550, {0, 0}, {0, -0.9771F, -0.2128F}};

RoadObject random_car(int classes, kernels::Random& random) {
  const kernels::Point2 middle{random.uniform(0, kFrameWidth), random.uniform(0, kFrameHeight)};
  const float depth = random.uniform(20, 120);
  const float half = 2400 / depth;
  return {random.below(classes),
          0,
          0,
          0,
          {middle.x - half, middle.y - half, middle.x + half, middle.y + half},
          1.5F,
          1.8F,
          4.3F,
          kRoadsideCamera.ray_through(middle) * depth + kRoadsideCamera.up * -0.75F,
          random.uniform(-3, 3)};
}

// Fills a benchmark's batch by running the real batch ops on noise images with random cars.
void fill_batch(const StoredBatch& batch, int objects, const TrainingConfig& config,
                Runtime& runtime) {
  kernels::Random random(config.trainer.seed, 0, runtime.group.rank(),
                         kernels::Use::synthetic_data);
  std::vector<uint8_t> pixels(size_t{3} * kFrameWidth * kFrameHeight);
  for (uint8_t& byte : pixels) byte = uint8_t(random.below(256));
  std::vector<RoadObject> cars;
  std::vector<kernels::FrameSample> frame_samples;
  for (int sample = 0; sample < batch.image.type().samples(); ++sample) {
    frame_samples.push_back({kRoadsideCamera, kFrameWidth, kFrameHeight,
                             kernels::Canvas::whole(kFrameWidth, kFrameHeight), int(cars.size()),
                             objects});
    for (int i = 0; i < objects; ++i)
      cars.push_back(random_car(config.description.classes.count(), random));
  }
  Graph graph;
  const Value plan = graph.constant(
      HostTensor::of(frame_samples, ops::frame_samples_type(std::ssize(frame_samples)).shape));
  write_batch(make_batch(plan, graph.constant(HostTensor::of(cars)),
                         graph.constant(HostTensor::of(pixels)), config, runtime.dtype),
              batch);
  const Program program(graph, runtime);
  program.run();
  runtime.device->synchronize();
}

}  // namespace

RunPlan plan_run(const TrainingConfig& given, const RunContext& context) {
  const Classes& classes = given.description.classes;
  const auto dataset =
      std::make_shared<const Dataset>(context.data, given, classes, Purpose::training);
  context.require_none(dataset->problems);
  const Evaluator evaluator(*dataset, classes, given);
  const TrainingConfig config = fitted_to(*dataset, given, context);
  const Json targets = count_targets(*dataset, config);
  Description description = config.description;
  description.tilted = std::ranges::any_of(dataset->trained, is_tilted, &Frame::camera);

  if (!context.checkpoint) {
    std::vector<std::string> problems = ground_problems(dataset->trained, false);
    std::ranges::move(ground_problems(dataset->scored, description.tilted),
                      std::back_inserter(problems));
    context.require_none(problems);
  }

  const int frames = int(dataset->trained.size());
  const int batch = context.fit_batch(config.batch_for(context.ranks()), frames, "frame");
  RunPlan plan(config.trainer, batch, config.trainer.batches_in(frames, batch));
  // The loss is reweighted by epoch, so a run whose length is given in steps still has `epochs`
  // epochs.
  plan.steps_per_epoch = ceil_div<int64_t>(plan.steps, config.trainer.epochs);
  adjust_optimizer(plan, config);
  int64_t bytes = 0;
  for (const Frame& frame : dataset->trained) bytes += frame.bytes();
  plan.description = description.to_json();
  plan.summary = {
      {"layout", dataset->layout == FolderLayout::kitti ? "KITTI or Rope3D" : "M-fast"},
      {"training_frames", frames},
      {"held_out_frames", dataset->scored.size()},
      {"depth_maps",
       std::ranges::count_if(dataset->trained, [](auto& f) { return !f.files.depths.empty(); })},
      {"targets", targets},
      {"batch_size", batch},
      {"steps", plan.steps},
      {"data_bytes", bytes}};
  plan.summary.update(plan.description);

  plan.overview = fmt::format("frames: {} to train on, {} held out; targets: {}", frames,
                              dataset->scored.size(), to_json_text(targets));
  plan.data_digest = dataset->digest;
  plan.cases = {"frame", "hold out the same frames as it did", ids_of(dataset->trained),
                ids_of(dataset->scored)};
  plan.noun = "frame";
  plan.memory_cure = "Lower the batch, network.size or run.data_gb";
  plan.make_module = [=, run = context.run, old = context.began_in_format_1()](Trainer& trainer) {
    return std::make_unique<Training>(trainer, dataset, config, evaluator, run, old);
  };
  return plan;
}

RunPlan plan_benchmark(const Settings& recipe, const BenchmarkShape& shape,
                       const Runtime& runtime) {
  Settings settings = recipe;
  if (const Shape& given = shape.input; !given.empty()) {
    if (given.size() != 4 || given[1] != 3)
      refuse("--shape must be the batch, 3, the height and the width, as in 8,3,512,960");
    settings.override_with({{"batch_per_device", given[0]},
                            {"batch_size", "auto"},
                            {"network.size", {given[3], given[2]}}},
                           "--shape");
  }
  if (shape.classes) {
    std::vector<std::string> names(*shape.classes);
    for (size_t i = 0; i < names.size(); ++i) names[i] = fmt::format("class_{}", i);
    settings.override_with({{"classes", names}, {"loss.classes", "auto"}}, "--classes");
  }
  const TrainingConfig config(settings);
  const Architecture& architecture = config.description.architecture;
  const int ranks = runtime.group.size();
  const int objects = std::min(kUsualObjects, architecture.slots);
  RunPlan plan = RunPlan::for_benchmark(config.trainer, std::max(config.batch_for(ranks), ranks));
  adjust_optimizer(plan, config);
  plan.description = config.description.to_json();
  plan.summary = {
      {"shape",
       {runtime.group.shard_of(plan.batch).count, 3, architecture.height, architecture.width}},
      {"classes", config.description.classes.count()},
      {"network", architecture.to_json()},
      {"depth", plan.description.at("depth")},
      {"objects", objects}};
  plan.make_module = [=](Trainer& trainer) {
    auto module = std::make_unique<Network>(trainer, config);
    fill_batch(module->batch, objects, config, trainer.runtime);
    return module;
  };
  return plan;
}

}  // namespace ingot::monouni
