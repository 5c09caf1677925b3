#include "models/unet/task.h"

#include "io/console.h"
#include "io/text.h"
#include "models/optimizer_settings.h"
#include "models/pretrained.h"
#include "models/segmentation/postprocessing.h"
#include "models/segmentation/scoring.h"
#include "models/unet/network.h"
#include "models/unet/patch_supply.h"
#include "models/unet/predictor.h"
#include "models/unet/trainer.h"

namespace ingot::unet {
namespace {

Augmentation augmentation_of(const Settings& settings) {
  const auto chance = [&](const std::string& name) {
    return float(settings.number("augmentation." + name, 0, 1));
  };
  return {chance("rotation"),       chance("scale"),          chance("noise"),
          chance("blur"),           chance("gain"),           chance("contrast"),
          chance("low_resolution"), chance("inverted_gamma"), chance("gamma")};
}

Plan with_batch(Plan plan, int batch) {
  plan.batch = batch;
  return plan;
}

// A run keeps a batch that was once raised, so that fewer devices do not change its steps.
int batch_for(const Plan& plan, const ModelFile* checkpoint, int ranks) {
  int batch = plan.batch;
  if (checkpoint)
    batch = with_model_context(*checkpoint, [&] {
      return std::max(checkpoint->training_state.value("batch", batch), batch);
    });
  if (batch < ranks)
    note("the batch is raised from {} to {}, so that each rank has a sample", batch, ranks);
  return std::max(batch, ranks);
}

class UnetTask final : public Task {
 public:
  using Pool = PatchSupply::Pool;

  UnetTask(const Settings& settings, const std::shared_ptr<const PlannedData>& data,
           const Mirroring& mirroring, int batch, const TaskRequest& request, Runtime& runtime)
      : options_(settings),
        description_(data->description),
        data_digest_(data->digest()),
        trainer_(with_batch(description_.plan, batch), data->rules.channels, targets(),
                 options_.optimizer, runtime),
        validation_step_(*runtime.device, {DType::i64, {1}}),
        patches_(data, settings, request.cache, runtime) {
    trainer_.store.initialise(options_.seed);
    const Plan& plan = description_.plan;
    Sampling sampling{options_.seed,
                      trainer_.shard,
                      plan.patch,
                      options_.foreground_share,
                      mirroring.pairs.labels,
                      {},
                      runtime.dtype};
    for (const Normalisation& channel : plan.preprocessing.channels)
      sampling.masked_channels.push_back(channel.masked);
    options_.augmentation.mirror_axes = mirroring.axes;
    options_.augmentation.half_turns = began_in_format_1(request.checkpoint) ||
                                       !half_turns_would_swap_sides(mirroring, description_);
    batch_ = std::make_unique<Program>(batch_graph(sampling), runtime);
    validation_ = std::make_unique<Program>(validation_graph(sampling), runtime);
  }

  void start_from(const ModelFile& pretrained) const {
    const Description before = with_model_context(
        pretrained, [&] { return Description::from_json(pretrained.description); });
    if (!std::ranges::equal(before.channel_names, description_.channel_names, same_name)) {
      warn(fmt::format("{} has the channels {}, and the data {}", pretrained.source.string(),
                       short_list(before.channel_names), short_list(description_.channel_names)));
    }
    const ReinitPolicy heads{
        [](const std::string& name) { return name.starts_with("decoder.seg_layers."); },
        !same_classes(before.scheme, description_.scheme)};
    trainer_.store.load(with_pretrained(trainer_.store.save(), pretrained, heads));
  }

  Optimizer& optimizer() override { return trainer_.optimizer; }
  int64_t total_steps() const override { return options_.steps; }
  int64_t steps_per_epoch() const override { return options_.steps_per_epoch; }
  void prepare_batch(const StepPart& part) override {
    patches_.bring(Pool::training, part.step);
    batch_->run();
  }
  void train_step(const StepPart& /*part*/) override { trainer_.step->run(); }

  // Upstream's pseudo-Dice: from counts pooled over random patches of the held-out cases.
  Json end_epoch(int64_t steps_done) override {
    if (options_.validation_batches == 0) return Json::object();
    const int outputs = targets().outputs();
    std::vector<segmentation::Overlap> pooled(outputs);
    double loss = 0;
    for (int i = 0; i < options_.validation_batches; ++i) {
      const int64_t epoch = (steps_done - 1) / options_.steps_per_epoch;
      const int64_t step = epoch * options_.validation_batches + i;
      validation_step_.upload(HostTensor::of<int64_t>({step}));
      patches_.bring(Pool::validation, step);
      validation_->run();
      loss += validation_loss_.download().values<float>()[0] / double(options_.validation_batches);
      const HostTensor counts = validation_counts_.download();
      for (auto rest = counts.values<float>(); !rest.empty();
           rest = rest.subspan(size_t{3} * outputs)) {
        for (int c = 0; c < outputs; ++c) {
          pooled[c].both += rest[c];
          pooled[c].predicted += rest[outputs + c];
          pooled[c].labelled += rest[2 * outputs + c];
        }
      }
    }

    Json figures{{"validation_loss", loss}, {"pseudo_dice", nullptr}};
    std::vector<double> dice;
    for (int c = targets().first_foreground_output(); c < outputs; ++c) {
      figures["pseudo_dice/" + description_.scheme.output_names[c]] =
          dice.emplace_back(pooled[c].dice());
    }
    figures["pseudo_dice"] = segmentation::mean_of_defined(dice);
    return figures;
  }

  bool has_validation() const override { return !description_.held_out.empty(); }
  ModelFile model() const override { return {trainer_.store.save(), description_.to_json()}; }
  ModelFile checkpoint() const override {
    ModelFile result = model();
    result.training_state["data_digest"] = data_digest_;
    result.training_state["batch"] = trainer_.shard.total;
    return result;
  }
  void restore(const ModelFile& checkpoint) override {
    check_same_data(checkpoint, data_digest_);
    trainer_.store.load(checkpoint.weights);
  }

 private:
  const Targets& targets() const { return description_.scheme.targets; }

  Graph batch_graph(const Sampling& sampling) {
    Graph graph;
    const Value step = graph.read(trainer_.optimizer.step_counter());
    const Batch batch =
        training_batch(patches_.cutter(Pool::training, step, sampling.opposite_labels), step,
                       sampling, options_.augmentation);
    graph.write(batch.image, trainer_.image);
    graph.write(batch.labels, trainer_.labels);
    return graph;
  }

  Graph validation_graph(const Sampling& sampling) {
    Graph graph;
    const Plan& plan = description_.plan;
    const Batch batch = validation_batch(
        patches_.cutter(Pool::validation, graph.read(validation_step_), sampling.opposite_labels),
        sampling);
    const auto heads =
        network(Scope(graph, trainer_.store), batch.image, plan.stages, targets().outputs());
    validation_loss_ = graph.output(
        deep_supervision_loss(heads, batch.labels, targets(), plan.batch_dice, sampling.batch));
    validation_counts_ =
        graph.output(overlap_counts(heads.front(), batch.labels, targets(), sampling.batch));
    return graph;
  }

  TrainingOptions options_;
  Description description_;
  std::string data_digest_;
  Trainer trainer_;
  Variable validation_step_, validation_loss_, validation_counts_;
  PatchSupply patches_;
  std::unique_ptr<Program> batch_, validation_;
};

}  // namespace

TrainingOptions::TrainingOptions(const Settings& settings)
    : seed(seed_of(settings)),
      steps(settings.integer("steps", 1, INT32_MAX)),
      steps_per_epoch(settings.integer("steps_per_epoch", 1, INT32_MAX)),
      validation_batches(int(settings.integer("validation_batches", 0, 100'000))),
      foreground_share(settings.number("augmentation.foreground_share", 0, 1)),
      augmentation(augmentation_of(settings)),
      optimizer(optimizer_options(settings, steps)) {
  static_cast<void>(PredictionOptions(settings));  // or a bad one would show only after training
  segmentation::surface_tolerance(settings);
  static_cast<void>(DataBudget(settings));
  settings.flag("data.ignore_channel_mismatch");
}

std::unique_ptr<Task> make_task(const Settings& settings, const TaskRequest& request,
                                Runtime& runtime) {
  static_cast<void>(TrainingOptions(settings));
  const std::optional<ModelFile> pretrained = read_pretrained(settings, request.checkpoint);
  const auto planned = runtime.group.once_per_process(
      [&] { return plan_data(settings, request.data, pretrained, request.checkpoint); });
  const PlannedData& data = *planned;
  refuse_problems(request.data, data.problems);
  const Mirroring mirroring(settings, data.description);
  segmentation::largest_component_steps(settings, data.description.scheme);  // only to check them
  const Plan& plan = data.description.plan;
  const int batch = batch_for(plan, request.checkpoint, runtime.group.size());
  note("cases: {} to train on, {} held out; batches of {} patches of {} at {:.3g} mm; {} stages",
       data.fold.training.size(), data.description.held_out.size(), batch,
       fmt::join(plan.patch, "x"), fmt::join(plan.preprocessing.spacing, "x"), plan.stages.size());
  auto task = std::make_unique<UnetTask>(settings, planned, mirroring, batch, request, runtime);
  if (pretrained) task->start_from(*pretrained);
  return task;
}

}  // namespace ingot::unet
