// The U-Net's step, its pseudo-Dice validation, and its plans for a run and for a benchmark.
#include "engine/ops/layout/rearrange.h"
#include "io/console.h"
#include "io/text.h"
#include "models/segmentation/names.h"
#include "models/segmentation/scoring.h"
#include "models/training/pretrained.h"
#include "models/training/trainer.h"
#include "models/unet/dataset.h"
#include "models/unet/family.h"
#include "models/unet/network.h"

namespace ingot::unet {
namespace {

class Network : public Module {
 public:
  Network(Trainer& trainer, const Description& description)
      : Module(trainer),
        description_(description),
        image_(trainer.input(TensorType::activation(trainer.runtime.dtype, trainer.shard.count,
                                                    description.plan.patch,
                                                    int(description.channel_names.size())))),
        labels_(trainer.input(ops::labels_type(trainer.shard.count, description.plan.patch))) {
    trainer.compile([&](const Scope& scope) {
      const std::vector<Value> logits = heads(scope, scope.read(image_));
      return loss(logits, scope.read(labels_));
    });
  }

  void fill_at_random() const {
    ingot::fill_at_random(image_, labels_, trainer_.plan.config.seed, targets().label_count);
  }

 protected:
  const Targets& targets() const { return description_.scheme.targets; }
  std::vector<Value> heads(const Scope& scope, Value image) const {
    return network(scope, image, description_.plan.stages, targets().outputs());
  }
  Value loss(std::span<const Value> logits, Value labels) const {
    return deep_supervision_loss(logits, labels, targets(), description_.plan.batch_dice,
                                 trainer_.shard);
  }

  Description description_;
  Variable image_, labels_;
};

class Training final : public Network {
 public:
  using Pool = PatchLoader::Pool;

  Training(Trainer& trainer, const std::shared_ptr<const PlannedData>& data,
           const TrainingConfig& config, const Mirroring& mirroring, const fs::path& cache)
      : Network(trainer, data->description),
        validation_batches_(config.validation_batches),
        validation_step_(*trainer.runtime.device, {DType::i64, {1}}),
        patches_(data, config, cache, trainer.runtime) {
    const Plan& plan = description_.plan;
    Sampling sampling{config.trainer.seed,     trainer.shard,          plan.patch,
                      config.foreground_share, mirroring.pairs.labels, {},
                      trainer.runtime.dtype};
    for (const Normalisation& channel : plan.preprocessing.channels)
      sampling.masked_channels.push_back(channel.masked);
    batch_.emplace(batch_graph(sampling, config.augmentation), trainer.runtime);
    validation_.emplace(validation_graph(sampling), trainer.runtime);
  }

  void start_from(const ModelFile* pretrained) override {
    if (!pretrained) return;
    const auto before = read_description<Description>(*pretrained);
    if (!std::ranges::equal(before.channel_names, description_.channel_names, same_name)) {
      warn(fmt::format("{} has the channels {}, and the data {}", pretrained->source.string(),
                       short_list(before.channel_names), short_list(description_.channel_names)));
    }
    const ReinitPolicy new_heads{
        [](const std::string& name) { return name.starts_with("decoder.seg_layers."); },
        !same_classes(before.scheme, description_.scheme)};
    trainer_.store.load(with_pretrained(trainer_.store.save(), *pretrained, new_heads));
  }

  void load(int64_t batch) override {
    patches_.load(Pool::training, batch);
    batch_->run();
  }

  // nnU-Net's pseudo-Dice comes from counts that are pooled over random validation patches.
  Json validate(const EpochEnd& epoch, bool /*ema*/) override {
    if (validation_batches_ == 0) return Json::object();
    std::vector<double> counts(size_t{3} * targets().outputs());
    double mean_loss = 0;
    for (int i = 0; i < validation_batches_; ++i) {
      const int64_t step =
          (epoch.steps_done - 1) / trainer_.plan.steps_per_epoch * validation_batches_ + i;
      validation_step_.upload(HostTensor::of<int64_t>({step}));
      patches_.load(Pool::validation, step);
      validation_->run();
      mean_loss += validation_loss_.download().values<float>()[0] / double(validation_batches_);
      const HostTensor by_sample = validation_counts_.download();
      for (size_t at = 0; const float count : by_sample.values<float>())
        counts[at++ % counts.size()] += count;
    }
    Json metrics{{"validation_loss", mean_loss}};
    metrics.update(segmentation::dice_metrics("pseudo_dice", counts, description_.scheme));
    return metrics;
  }

 private:
  Graph batch_graph(const Sampling& sampling, const Augmentation& augmentation) {
    Graph graph;
    const Value step = graph.read(trainer_.optimizer.step_counter());
    const Batch batch =
        training_batch(patches_.cropper(Pool::training, step, sampling.opposite_labels), step,
                       sampling, augmentation);
    graph.write(batch.image, image_);
    graph.write(batch.labels, labels_);
    return graph;
  }

  Graph validation_graph(const Sampling& sampling) {
    Graph graph;
    const Batch batch = validation_batch(
        patches_.cropper(Pool::validation, graph.read(validation_step_), sampling.opposite_labels),
        sampling);
    const std::vector<Value> logits = heads(Scope(graph, trainer_.store), batch.image);
    validation_loss_ = graph.output(loss(logits, batch.labels));
    validation_counts_ =
        graph.output(overlap_counts(logits.front(), batch.labels, targets(), sampling.batch));
    return graph;
  }

  int validation_batches_;
  Variable validation_step_, validation_loss_, validation_counts_;
  PatchLoader patches_;
  std::optional<Program> batch_, validation_;
};

// The planner chose the sizes, so running out of memory is a failure and not the user's mistake.
template <class Kind>
std::unique_ptr<Kind> make_module(Trainer& trainer, const auto&... arguments) {
  try {
    return std::make_unique<Kind>(trainer, arguments...);
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(
        fmt::format("{} (plan.memory_gb sizes the patch and the batch)", error.what()));
  }
}

// Returns [batch, channels, d, h, w]. The default is what the planner chooses for many large
// one-channel scans.
Shape benchmark_input(const BenchmarkShape& shape, const PlanRequest& request, int classes) {
  if (shape.input.empty()) {
    const std::vector<CaseFingerprint> cases(100, {{1, 1, 1}, {160, 160, 160}, {160, 160, 160}});
    const Plan plan = make_plan(cases, {"MRI"}, classes, request);
    return {plan.batch, 1, plan.patch[0], plan.patch[1], plan.patch[2]};
  }
  const Shape& input = shape.input;
  if (input.size() != 5 || std::ranges::min(input) < 1 || std::ranges::max(input) > 4096 ||
      input[0] > kMaxBatch || input[1] > kMaxChannels) {
    refuse(
        "--shape must be batch (up to {}), channels (up to {}), depth, height and width, as in "
        "2,1,128,128,128",
        kMaxBatch, kMaxChannels);
  }
  return input;
}

}  // namespace

RunPlan plan_run(const TrainingConfig& config, const RunContext& context) {
  const auto data = std::make_shared<const PlannedData>(plan_data(config, context));
  const Description& description = data->description;
  const Mirroring mirroring(config, description);
  // Refuses a bad prediction.keep_largest before training starts.
  segmentation::largest_component_steps(config.keep_largest, description.scheme);
  TrainingConfig fitted = config;
  fitted.augmentation.mirror_axes = mirroring.axes;
  fitted.augmentation.half_turns =
      context.began_in_format_1() || !half_turns_would_swap_sides(mirroring, description);

  // An epoch is a fixed number of steps, so the batch may grow when the run resumes on more ranks.
  const int wanted = std::max(description.plan.batch, context.stored_batch().value_or(1));
  if (wanted < context.ranks())
    note("the batch is raised from {} to {}, so that each rank has a sample", wanted,
         context.ranks());
  RunPlan plan(config.trainer, std::max(wanted, context.ranks()), config.steps_per_epoch);
  plan.description = description.to_json();
  plan.summary = {{"cases", data->dataset.cases.size()},
                  {"training_cases", data->split.training.size()},
                  {"steps", plan.steps},
                  {"data_bytes", PatchStore::bytes_for(data->options.channels, data->used_voxels)}};
  plan.summary.update(plan.description);
  plan.summary["held_out"] = data->held_out_names();
  plan.overview = fmt::format(
      "cases: {} to train on, {} held out; batches of {} patches of {} at {:.3g} mm; {} stages",
      data->split.training.size(), data->cases.validation.size(), plan.batch,
      fmt::join(description.plan.patch, "x"),
      fmt::join(description.plan.preprocessing.spacing, "x"), description.plan.stages.size());
  plan.data_digest = data->digest();
  plan.cases = data->cases;
  plan.validates_on_training = true;
  plan.make_module = [=, cache = context.cache](Trainer& trainer) {
    return make_module<Training>(trainer, data, fitted, mirroring, cache);
  };
  return plan;
}

RunPlan plan_benchmark(const Settings& recipe, const BenchmarkShape& shape,
                       const Runtime& runtime) {
  const TrainingConfig config(recipe);
  const PlanRequest& request = config.plan_request;
  const int classes = shape.classes.value_or(4);
  const Shape input = benchmark_input(shape, request, classes);
  const Topology topology =
      topology_of_given({int(input[2]), int(input[3]), int(input[4])}, {1, 1, 1}, request.features);
  RunPlan plan = RunPlan::for_benchmark(config.trainer, int(input[0]) * runtime.group.size());
  const Description description{std::vector<std::string>(input[1], "MRI"),
                                segmentation::flare_scheme(classes),
                                {{.channels = std::vector<Normalisation>(input[1])},
                                 topology.patch,
                                 topology.stages,
                                 plan.batch,
                                 request.batch_dice.value_or(false)},
                                Geometry().orientation()};
  const auto [d, h, w] = topology.patch;
  plan.description = description.to_json();
  plan.summary = {{"shape", Shape{input[0], input[1], d, h, w}}, {"classes", classes}};
  for (const Stage& stage : topology.stages) {
    plan.summary["features"].push_back(stage.features);
    plan.summary["strides"].push_back(stage.stride);
  }
  plan.make_module = [description](Trainer& trainer) {
    auto module = make_module<Network>(trainer, description);
    module->fill_at_random();
    return module;
  };
  return plan;
}

}  // namespace ingot::unet
