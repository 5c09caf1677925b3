// The U-Net's step, its pseudo-Dice validation, and its plans for a run and for a benchmark.
#include "engine/ops/layout/rearrange.h"
#include "io/console.h"
#include "io/text.h"
#include "models/segmentation/names.h"
#include "models/segmentation/scoring.h"
#include "models/training/pretrained.h"
#include "models/training/trainer.h"
#include "models/unet/cascade.h"
#include "models/unet/dataset.h"
#include "models/unet/family.h"
#include "models/unet/network.h"

namespace ingot::unet {
namespace {

class Network : public Module {
 public:
  Network(Trainer& trainer, const Description& description, const TrainingConfig& config)
      : Module(trainer),
        description_(description),
        loss_(config.loss),
        deep_supervision_(config.deep_supervision),
        image_(trainer.input(TensorType::activation(trainer.runtime.dtype, trainer.shard.count,
                                                    description.plan.patch,
                                                    description.input_channels()))),
        labels_(trainer.input(ops::labels_type(trainer.shard.count, description.plan.patch))) {
    loss_.batch_dice = description.plan.batch_dice;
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
    return network(scope, image, description_.plan, targets().outputs());
  }
  Value loss(std::span<const Value> logits, Value labels) const {
    return deep_supervision_loss(deep_supervision_ ? logits : logits.first(1), labels, targets(),
                                 loss_, trainer_.shard);
  }

  Description description_;
  DiceCeOptions loss_;
  bool deep_supervision_;
  Variable image_, labels_;
};

class Training final : public Network {
 public:
  using Pool = PatchLoader::Pool;

  Training(Trainer& trainer, const std::shared_ptr<const PlannedData>& data,
           const TrainingConfig& config, const Mirroring& mirroring, const fs::path& cache)
      : Network(trainer, data->description, config),
        data_(data),
        validation_batches_(config.validation_batches),
        validation_step_(*trainer.runtime.device, {DType::i64, {1}}),
        patches_(data, config, cache, trainer.runtime) {
    const Plan& plan = description_.plan;
    Sampling sampling{config.trainer.seed,
                      trainer.shard,
                      plan.patch,
                      config.foreground_share,
                      mirroring.pairs.labels,
                      {},
                      trainer.runtime.dtype,
                      plan.preprocessing.planar,
                      description_.previous_classes()};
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

  void complete(ModelFile& model, int64_t /*steps_done*/) const override {
    if (data_->lowres) carry_lowres(model, data_->lowres->carried());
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

  std::shared_ptr<const PlannedData> data_;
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

void check_loss(const TrainingConfig& config, const Targets& targets) {
  const DiceCeOptions& loss = config.loss;
  if (loss.dice == 0 && loss.cross_entropy == 0)
    config.schema["loss.dice"].reject("above 0, since loss.cross_entropy is 0");
  if (targets.regions && loss.top_k < 1)
    config.schema["loss.top_k"].reject("1, since the labels are regions");
  if (targets.regions && loss.label_smoothing > 0)
    config.schema["loss.label_smoothing"].reject("0, since the labels are regions");
}

// The default is what the planner chooses for many large one-channel scans. A shape with no depth
// is that of a 2D network.
Plan benchmark_plan(const BenchmarkShape& shape, const TrainingConfig& config, int classes) {
  using enum PlannedConfiguration;
  const auto named = named_configuration(config);
  Shape input = shape.input;
  const bool planar = named ? named == slices : input.size() == 4;
  Plan plan;
  if (input.empty()) {
    const Index3 size = planar ? Index3{160, 512, 512} : Index3{160, 160, 160};
    plan = make_plan(std::vector<CaseFingerprint>(100, {{1, 1, 1}, size, size}), {"MRI"}, classes,
                     config.plan_request, planar ? slices : fullres);
    plan.batch_dice = planar;
  } else {
    if (input.size() != (planar ? 4 : 5) || std::ranges::min(input) < 1 ||
        std::ranges::max(input) > kMaxBatchPlanes || input[0] * input[1] > kMaxBatchPlanes ||
        input[1] > kMaxChannels || *std::max_element(input.begin() + 2, input.end()) > 4096) {
      refuse("--shape must be batch, channels (up to {}), {}height and width, as in {}",
             kMaxChannels, planar ? "" : "depth, ", planar ? "12,1,512,512" : "2,1,128,128,128");
    }
    if (planar) input.insert(input.begin() + 2, 1);
    plan = with_stages({{.channels = std::vector<Normalisation>(input[1]), .planar = planar},
                        {int(input[2]), int(input[3]), int(input[4])},
                        {},
                        int(input[0]),
                        planar},
                       config.plan_request);
  }
  plan.batch_dice = config.plan_request.batch_dice.value_or(plan.batch_dice);
  plan.cascade = named == cascade;
  return plan;
}

// A 2D plan's sizes are shown without their first axis.
template <class Triple>
auto shown_axes(const Triple& values, const Plan& plan) {
  return fmt::join(values.begin() + int(plan.preprocessing.planar), values.end(), "x");
}

}  // namespace

RunPlan plan_run(const TrainingConfig& config, const RunContext& context) {
  const auto data = std::make_shared<const PlannedData>(plan_data(config, context));
  const Description& description = data->description;
  const Mirroring mirroring(config, description);
  // Refuses a bad prediction.keep_largest before training starts.
  segmentation::largest_component_steps(config.keep_largest, description.scheme);
  check_loss(config, description.scheme.targets);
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
                  {"data_bytes", data->channels().bytes_for(data->used_voxels)}};
  plan.summary.update(plan.description);
  plan.summary["held_out"] = data->held_out_names();
  plan.overview = fmt::format(
      "cases: {} to train on, {} held out; batches of {} patches of {} at {:.3g} {}; {} {}stages",
      data->split.training.size(), data->cases.validation.size(), plan.batch,
      shown_axes(description.plan.patch, description.plan),
      shown_axes(description.plan.preprocessing.spacing, description.plan),
      description.plan.preprocessing.in_pixels ? "pixels" : "mm", description.plan.stages.size(),
      description.plan.residual ? "residual " : "");
  plan.data_digest = data->digest();
  plan.cases = data->cases;
  if (data->lowres) plan.stages = {Provenance::of(data->lowres->carried())};
  plan.validates_on_training = true;
  plan.make_module = [=, cache = context.cache](Trainer& trainer) {
    return make_module<Training>(trainer, data, fitted, mirroring, cache);
  };
  return plan;
}

RunPlan plan_benchmark(const Settings& recipe, const BenchmarkShape& shape,
                       const Runtime& runtime) {
  const TrainingConfig config(recipe);
  const int classes = shape.classes.value_or(4);
  const Plan own = benchmark_plan(shape, config, classes);
  const Description description{std::vector<std::string>(own.preprocessing.channels.size(), "MRI"),
                                segmentation::flare_scheme(classes), own, Geometry().orientation()};
  check_loss(config, description.scheme.targets);
  RunPlan plan = RunPlan::for_benchmark(config.trainer, own.batch * runtime.group.size());
  plan.description = description.to_json();
  Shape input{own.batch, description.input_channels()};
  input.insert(input.end(), own.patch.begin() + int(own.preprocessing.planar), own.patch.end());
  plan.summary = {{"shape", input}, {"classes", classes}};
  for (const char* key : {"features", "strides", "residual", "encoder_blocks", "decoder_convs"}) {
    if (plan.description.contains(key)) plan.summary[key] = plan.description[key];
  }
  plan.make_module = [description, config](Trainer& trainer) {
    auto module = make_module<Network>(trainer, description, config);
    module->fill_at_random();
    return module;
  };
  return plan;
}

}  // namespace ingot::unet
