// PHTrans's step, its validation, and its plans for a run and for a benchmark.
#include "engine/ops/augment/warp.h"
#include "engine/ops/augment/whole_volume.h"
#include "engine/ops/collectives.h"
#include "engine/ops/variables.h"
#include "io/console.h"
#include "layers/segmentation_loss.h"
#include "models/data/loader.h"
#include "models/phtrans/dataset.h"
#include "models/phtrans/family.h"
#include "models/phtrans/predictor.h"
#include "models/segmentation/names.h"
#include "models/segmentation/scoring.h"
#include "models/training/pretrained.h"
#include "models/training/trainer.h"

namespace ingot::phtrans {
namespace {

class Network : public Module {
 public:
  Network(Trainer& trainer, const Description& description)
      : Module(trainer),
        description_(description),
        outputs_(description.outputs()),
        image_(trainer.input(
            TensorType::activation(trainer.runtime.dtype, trainer.shard.count, size(), 1))),
        labels_(trainer.input(ops::labels_type(trainer.shard.count, size()))) {
    trainer.compile([&](const Scope& scope) { return loss(scope); });
  }

  void fill_at_random() const {
    ingot::fill_at_random(image_, labels_, trainer_.plan.config.seed, outputs_.targets.outputs());
  }

  void complete(ModelFile& model, int64_t /*steps_done*/) const override {
    model.weights = with_buffers(std::move(model.weights), description_.architecture);
  }

 protected:
  const Index3& size() const { return description_.architecture.size(); }

  Description description_;
  segmentation::LabelScheme outputs_;
  Variable image_, labels_;
  Variable overlaps_;  // each step adds its overlap_counts

 private:
  Value loss(const Scope& scope) {
    const Shard& shard = trainer_.shard;
    const Targets& targets = outputs_.targets;
    const Value key = emit(ops::MakeKey{trainer_.plan.config.seed, shard.first},
                           scope.read(trainer_.optimizer.step_counter()));
    std::vector<Value> heads =
        network(scope, scope.read(image_), description_.architecture, targets.outputs(), key);
    if (!description_.architecture.deep_supervision) heads.resize(1);
    const Value counts = overlap_counts(heads.front(), scope.read(labels_), targets);
    overlaps_ = Variable(counts.type());
    scope.graph().write(emit(ops::Add{}, counts, scope.read(overlaps_)), overlaps_);
    // As upstream does, each device takes the Dice over its own samples.
    const Value own =
        deep_supervision_loss(heads, scope.read(labels_), targets, {.batch_dice = true});
    if (shard.whole()) return own;
    return emit(ops::AllReduce{}, emit(ops::Scale{float(shard.count) / float(shard.total)}, own));
  }
};

class Training final : public Network {
 public:
  Training(Trainer& trainer, std::shared_ptr<const Samples> samples, const TrainingConfig& config,
           std::shared_ptr<const std::optional<ModelFile>> coarse)
      : Network(trainer, samples->description()),
        samples_(std::move(samples)),
        coarse_(std::move(coarse)),
        samples_per_epoch_(config.samples_per_epoch),
        loader_(sample_source(), config.trainer.data_budget, trainer.runtime) {
    const Variable slots({DType::i32, {1, trainer.shard.count}});
    loader_.feed(slots, [this](int64_t step, int position) {
      return int32_t(loader_.offset(sample_at(step, position), position) / volume(size()));
    });
    loader_.augment(augmentation(config, slots));
    if (trainer.plan.has_validation())
      labeller_.emplace(description_, trainer.store, trainer.runtime);
  }

  void start_from(const ModelFile* pretrained) override {
    if (!pretrained) return;
    const ReinitPolicy new_heads{
        [](const std::string& name) { return name.starts_with("seg_outputs."); },
        !same_classes(read_description<Description>(*pretrained).outputs(), outputs_)};
    trainer_.store.load(with_pretrained(trainer_.store.save(), *pretrained, new_heads));
  }

  void load(int64_t batch) override { loader_.load(batch); }

  Json training_metrics(const EpochEnd& /*epoch*/) override {
    const HostTensor by_sample = overlaps_.download();
    overlaps_.upload(HostTensor(DType::f32, by_sample.shape()));
    std::vector<float> counts(3 * outputs_.output_names.size());
    for (size_t i = 0; const float count : by_sample.values<float>())
      counts[i++ % counts.size()] += count;
    return dice_over_ranks("training_dice", counts);
  }

  Json validate(const EpochEnd& /*epoch*/, bool /*ema*/) override {
    const size_t classes = outputs_.output_names.size();
    std::vector<int64_t> counts(3 * classes);
    const Shard own = trainer_.runtime.group.shard_of(samples_->validation());
    for (int index = own.first; index < own.end(); ++index) {
      const Sample sample = samples_->get(samples_->trained() + index);
      auto labelled = sample.labels.values<uint8_t>().begin();
      for (const uint8_t predicted : labeller_->label(sample.image, size())) {
        counts[predicted] += predicted == *labelled;
        ++counts[classes + predicted];
        ++counts[2 * classes + *labelled++];
      }
    }
    return dice_over_ranks("validation_dice", {counts.begin(), counts.end()});
  }

  void complete(ModelFile& model, int64_t steps_done) const override {
    Network::complete(model, steps_done);
    model = with_coarse(std::move(model), *coarse_);
  }
  // Swin's masks are large, and only upstream's loader wants them.
  void save_state(ModelFile& checkpoint) const override {
    checkpoint.weights = without_buffers(std::move(checkpoint.weights));
  }

 private:
  Json dice_over_ranks(const std::string& name, std::vector<float> counts) const {
    trainer_.runtime.group.all_reduce(counts);
    return segmentation::dice_metrics(name, std::vector<double>(counts.begin(), counts.end()),
                                      outputs_);
  }

  int sample_at(int64_t step, int position) {
    const RunPlan& plan = trainer_.plan;
    if (const int64_t epoch = step / plan.steps_per_epoch;
        std::exchange(ordered_epoch_, epoch) != epoch)
      order_ = epoch_samples(samples_per_epoch_, samples_->labelled(), samples_->pseudo_labelled(),
                             plan.config.seed, epoch);
    return order_[step % plan.steps_per_epoch * plan.batch + trainer_.shard.first + position];
  }

  // The samples have one size and are packed without gaps, so the warp kernel finds each by its
  // slot.
  SampleSource sample_source() {
    return {"sample",
            {DType::f32, DType::u8},
            std::vector<int64_t>(samples_->trained(), volume(size())),
            std::bind_front(&Samples::read_into, samples_),
            trainer_.shard.count,
            std::bind_front(&Training::sample_at, this),
            /*alignment=*/1};
  }

  Graph augmentation(const TrainingConfig& config, const Variable& slots) const {
    Graph graph;
    const auto volumes = [&](const Variable& field) {
      const Variable view(
          ops::labels_type(int(field.type().stored_elements() / volume(size())), size())
              .with_dtype(field.type().dtype));
      view.place_in(field, 0);
      return graph.read(view);
    };
    kernels::WarpParams params = config.warp;
    params.first_sample = trainer_.shard.first;
    const Value step = graph.read(trainer_.optimizer.step_counter());
    Value image = emit(ops::WarpSamples{params}, step, graph.read(slots), volumes(loader_.field(0)),
                       volumes(loader_.field(1)));
    graph.write(emit(ops::ExtraResult{labels_.type()}, image), labels_);
    for (const auto& [transform, probability] : config.intensities) {
      if (probability > 0)
        image = emit(ops::AugmentSlices{{transform, probability, params.seed, params.in_plane,
                                         params.first_sample}},
                     image, step);
    }
    graph.write(emit(ops::ToChannelsLast{image_.type().dtype}, image), image_);
    return graph;
  }

  std::shared_ptr<const Samples> samples_;
  std::shared_ptr<const std::optional<ModelFile>> coarse_;
  int samples_per_epoch_;
  int64_t ordered_epoch_ = -1;
  std::vector<int> order_;
  DataLoader loader_;
  std::optional<Labeller> labeller_;
};

// The attention kernels index a batch's voxels and heads with an int.
void check_stage_sizes(const TrainingConfig& config) {
  for (const Architecture network(config.schema); const Stage& stage : network.stages) {
    if (config.batch_per_device * volume(stage.size) * std::max(stage.heads, 1) > INT32_MAX)
      config.schema["batch_per_device"].reject(
          "smaller at this network.size, which makes a stage of over 2^31 voxels and heads");
  }
}

}  // namespace

RunPlan plan_run(const TrainingConfig& config, const RunContext& context) {
  check_stage_sizes(config);
  const auto coarse = std::make_shared<const std::optional<ModelFile>>(
      find_coarse(config, context.checkpoint, context.pending_models));
  const auto samples = std::make_shared<const Samples>(config, context);
  const Description& description = samples->description();
  if (*coarse) check_same_orientation(**coarse, description.orientation);
  TrainingConfig fitted = config;
  // All mirrors are turned off, because slices rotate by any angle, and a rotation makes a
  // left-to-right mirror out of any other.
  if (const std::vector<std::string> sided = sided_classes(description.labels);
      !sided.empty() && config.warp.mirror > 0 && !context.began_in_format_1()) {
    note("scans are not mirrored, since these classes have a side: {}", short_list(sided));
    fitted.warp.mirror = 0;
  }

  const int batch =
      context.fit_batch(config.batch_per_device * context.ranks(), INT32_MAX, "sample");
  if (batch > kMaxBatchPerDevice * context.ranks())
    refuse("the run's batch of {} cannot be shared among {} devices. Use as many as before", batch,
           context.ranks());
  if (samples->pseudo_labelled() > 0 && config.samples_per_epoch <= samples->labelled())
    refuse(
        "the {} labelled cases fill an epoch, and leave no room for pseudo-labelled ones. Raise "
        "samples_per_epoch",
        samples->labelled());
  fitted.samples_per_epoch = std::max({config.samples_per_epoch, samples->labelled(), batch});
  if (fitted.samples_per_epoch > config.samples_per_epoch)
    note("samples_per_epoch is raised to {}, to hold a batch and each labelled case",
         fitted.samples_per_epoch);
  if (config.trainer.warmup == 1) warn("the whole run is warm-up. Lower schedule.warmup_epochs");
  if (config.is_fine && !*coarse && context.runtime)
    note(
        "the run has no coarse model. To add one later, run this command again with --resume "
        "--coarse RUN");

  RunPlan plan(config.trainer, batch, fitted.samples_per_epoch / batch);
  plan.description = description.to_json();
  plan.summary = {{"labelled_cases", samples->labelled()},
                  {"pseudo_labelled_cases", samples->pseudo_labelled()},
                  {"steps", plan.steps},
                  {"data_bytes", samples->trained() * samples->bytes_of_each()}};
  plan.summary.update(plan.description);
  plan.summary["held_out"] = split_names(samples->ids()).at("val");
  plan.overview =
      fmt::format("cases: {} labelled, {} pseudo-labelled, {} held out; batches of {} at {}",
                  samples->labelled(), samples->pseudo_labelled(), samples->validation(), batch,
                  fmt::join(description.architecture.size(), "x"));
  plan.data_digest = samples->digest();
  plan.cases = samples->ids();
  // A checkpoint's own record covers the coarse model that it carries.
  if (*coarse && !(context.checkpoint && is_inherited(config.coarse_model, *context.checkpoint)))
    plan.stages = {Provenance::of(**coarse)};
  plan.noun = "sample";
  plan.memory_cure = "Lower batch_per_device, network.size or run.data_gb";
  plan.make_module = [=](Trainer& trainer) {
    return std::make_unique<Training>(trainer, samples, fitted, coarse);
  };
  return plan;
}

RunPlan plan_benchmark(const Settings& recipe, const BenchmarkShape& shape,
                       const Runtime& runtime) {
  Settings settings = recipe;
  if (const Shape& given = shape.input; !given.empty()) {
    if (given.size() != 5 || given[1] != 1)
      refuse("--shape must be the batch, 1, depth, height and width, as in 1,1,96,192,192");
    settings.override_with(
        {{"batch_per_device", given[0]}, {"network.size", Shape(given.begin() + 2, given.end())}},
        "--shape");
  }
  const TrainingConfig config(settings);
  if (!config.is_fine && shape.classes.value_or(2) != 2)
    refuse("--classes: the coarse network has 2. Leave it out");
  check_stage_sizes(config);
  const Description description(settings,
                                segmentation::flare_scheme(shape.classes.value_or(config.classes)));
  const auto [d, h, w] = description.architecture.size();
  RunPlan plan =
      RunPlan::for_benchmark(config.trainer, config.batch_per_device * runtime.group.size());
  plan.description = description.to_json();
  plan.summary = {{"shape", {config.batch_per_device, 1, d, h, w}},
                  {"classes", description.outputs().targets.outputs()},
                  {"network", plan.description.at("network")}};
  plan.make_module = [description](Trainer& trainer) {
    auto module = std::make_unique<Network>(trainer, description);
    module->fill_at_random();
    return module;
  };
  return plan;
}

}  // namespace ingot::phtrans
