#include "models/phtrans/task.h"

#include "io/console.h"
#include "models/optimizer_settings.h"
#include "models/phtrans/batches.h"
#include "models/phtrans/coarse_source.h"
#include "models/phtrans/network.h"
#include "models/phtrans/predictor.h"
#include "models/pretrained.h"
#include "models/run_batch.h"
#include "models/segmentation/scoring.h"
#include "models/segmentation/sides.h"

namespace ingot::phtrans {
namespace {

struct Epoch {
  int samples;
  int batch;

  int steps() const { return samples / batch; }
};

Epoch epoch_of(const TrainingOptions& options, const Samples& samples, const ModelFile* checkpoint,
               int ranks) {
  const int batch = stored_batch(checkpoint).value_or(options.batch_per_device * ranks);
  if (batch < ranks || batch > kLargestShare * ranks)
    refuse("the run's batch of {} cannot be shared among {} devices. Use as many as before", batch,
           ranks);
  if (samples.pseudo_labelled() > 0 && options.samples_per_epoch <= samples.labelled()) {
    refuse(
        "the {} labelled cases fill an epoch, and leave no room for pseudo-labelled ones. Raise "
        "samples_per_epoch",
        samples.labelled());
  }
  const Epoch epoch{std::max({options.samples_per_epoch, samples.labelled(), batch}), batch};
  if (epoch.samples > options.samples_per_epoch)
    note("samples_per_epoch is raised to {}, to hold a batch and each labelled case",
         epoch.samples);
  return epoch;
}

// From counts as overlap_counts lays them out. The first figure is the mean of the others.
Json dice_figures(const std::string& name, std::span<const float> counts,
                  const segmentation::LabelScheme& scheme) {
  const size_t classes = scheme.output_names.size();
  Json figures{{name, nullptr}};
  std::vector<double> dice;
  for (size_t c = 1; c < classes; ++c) {
    const segmentation::Overlap overlap{counts[c], counts[classes + c], counts[2 * classes + c]};
    figures[name + "/" + scheme.output_names[c]] = dice.emplace_back(overlap.dice());
  }
  figures[name] = segmentation::mean_of_defined(dice);
  return figures;
}

class PhtransTask final : public Task {
 public:
  PhtransTask(std::shared_ptr<const Samples> samples, const Epoch& epoch,
              std::optional<ModelFile> coarse, TrainingOptions options, const Settings& settings,
              Runtime& runtime)
      : samples_(std::move(samples)),
        options_(std::move(options)),
        epoch_(epoch),
        coarse_(std::move(coarse)),
        group_(runtime.group),
        outputs_(description().outputs()),
        trainer_(description(), epoch.batch, options_.seed,
                 update_options(settings, options_.length.total_steps(epoch.steps())), runtime),
        batches_(*samples_, options_, epoch.samples, trainer_, runtime) {
    if (samples_->held_out() > 0) validator_.emplace(description(), trainer_.store, runtime);
  }

  void start_from(const ModelFile& pretrained) const {
    const Description before = with_model_context(
        pretrained, [&] { return Description::from_json(pretrained.description); });
    const ReinitPolicy heads{
        [](const std::string& name) { return name.starts_with("seg_outputs."); },
        !same_classes(before.outputs(), outputs_)};
    trainer_.store.load(with_pretrained(trainer_.store.save(), pretrained, heads));
  }

  Optimizer& optimizer() override { return trainer_.optimizer; }
  int64_t total_steps() const override { return options_.length.total_steps(epoch_.steps()); }
  int64_t steps_per_epoch() const override { return epoch_.steps(); }
  void prepare_batch(const StepPart& part) override { batches_.prepare(part.step); }
  void train_step(const StepPart& /*part*/) override { trainer_.step->run(); }

  Json end_epoch(int64_t steps_done) override {
    Json figures = dice_figures("training_dice", take_training_counts(), outputs_);
    if (validator_ &&
        (steps_done / epoch_.steps() % options_.validate_every == 0 || steps_done == total_steps()))
      figures.update(dice_figures("validation_dice", validation_counts(), outputs_));
    return figures;
  }

  bool has_validation() const override { return validator_.has_value(); }
  ModelFile model() const override {
    return with_coarse(
        {with_buffers(trainer_.store.save(), description().architecture), description().to_json()},
        coarse_);
  }
  ModelFile checkpoint() const override {
    ModelFile result = with_coarse({trainer_.store.save(), description().to_json()}, coarse_);
    result.training_state = {{"data_digest", samples_->digest()}, {"batch", epoch_.batch}};
    return result;
  }
  void restore(const ModelFile& checkpoint) override {
    check_same_data(checkpoint, samples_->digest());
    trainer_.store.load(own_parameters(checkpoint));
  }

 private:
  const Description& description() const { return samples_->description(); }

  std::vector<float> take_training_counts() const {
    const HostTensor by_sample = trainer_.overlaps.download();
    trainer_.overlaps.upload(HostTensor(DType::f32, by_sample.shape()));
    std::vector<float> counts(3 * outputs_.output_names.size());
    for (size_t i = 0; const float count : by_sample.values<float>())
      counts[i++ % counts.size()] += count;
    group_.all_reduce(counts);
    return counts;
  }

  std::vector<float> validation_counts() const {
    const size_t classes = outputs_.output_names.size();
    std::vector<int64_t> exact(3 * classes);
    const Shard own = group_.shard_of(samples_->held_out());
    for (int index = own.first; index < own.end(); ++index) {
      const Sample sample = samples_->get(samples_->trained() + index);
      auto labelled = sample.labels.values<uint8_t>().begin();
      for (const uint8_t predicted :
           validator_->label(sample.image, description().architecture.size())) {
        exact[predicted] += predicted == *labelled;
        ++exact[classes + predicted];
        ++exact[2 * classes + *labelled++];
      }
    }
    std::vector<float> counts(exact.begin(), exact.end());
    group_.all_reduce(counts);
    return counts;
  }

  std::shared_ptr<const Samples> samples_;
  TrainingOptions options_;
  Epoch epoch_;
  std::optional<ModelFile> coarse_;
  ProcessGroup group_;
  segmentation::LabelScheme outputs_;
  Trainer trainer_;
  Batches batches_;
  std::optional<Labeller> validator_;
};

}  // namespace

DataCheck check_data(const Settings& settings, const CheckRequest& request) {
  const TrainingOptions options(settings);
  const std::optional<ModelFile> coarse = find_coarse(settings, nullptr, request.pending_models);
  const Samples samples(settings, request.data, {},
                        read_pretrained(settings, nullptr, request.pending_models));
  if (!samples.problems().empty()) return {samples.problems(), {}};
  if (coarse) check_same_orientation(*coarse, samples.description().orientation);
  Json plan{{"labelled_cases", samples.labelled()},
            {"pseudo_labelled_cases", samples.pseudo_labelled()},
            {"steps", options.length.total_steps(epoch_of(options, samples, nullptr, 1).steps())},
            {"data_bytes", samples.trained() * samples.bytes_of_each()}};
  plan.update(samples.description().to_json());
  return {{}, plan, samples.description().to_json()};
}

std::unique_ptr<Task> make_task(const Settings& settings, const TaskRequest& request,
                                Runtime& runtime) {
  TrainingOptions options(settings);
  std::optional<ModelFile> coarse = find_coarse(settings, request.checkpoint);
  const std::optional<ModelFile> pretrained = read_pretrained(settings, request.checkpoint);
  const auto samples = runtime.group.once_per_process([&] {
    return Samples(settings, request.data, request.cache, pretrained, request.checkpoint);
  });
  refuse_problems(request.data, samples->problems());
  if (coarse) check_same_orientation(*coarse, samples->description().orientation);
  // Slices also turn by any angle, which makes a mirror from left to right out of any other.
  if (const std::vector<std::string> sided = sided_classes(samples->description().labels);
      !sided.empty() && options.warp.mirror > 0 && !began_in_format_1(request.checkpoint)) {
    note("scans are not mirrored, since these classes have a side: {}", short_list(sided));
    options.warp.mirror = 0;
  }
  const Epoch epoch = epoch_of(options, *samples, request.checkpoint, runtime.group.size());
  const Index3& size = samples->description().architecture.size();
  note("cases: {} labelled, {} pseudo-labelled, {} held out; batches of {} at {}",
       samples->labelled(), samples->pseudo_labelled(), samples->held_out(), epoch.batch,
       fmt::join(size, "x"));
  if (warmup_share(settings) == 1) warn("the whole run is warm-up. Lower schedule.warmup_epochs");
  if (is_fine(settings) && !coarse)
    note(
        "the run has no coarse model. To add one later, run this command again with --resume "
        "--coarse RUN");
  try {
    auto task = std::make_unique<PhtransTask>(samples, epoch, std::move(coarse), options, settings,
                                              runtime);
    if (pretrained) task->start_from(*pretrained);
    return task;
  } catch (const OutOfMemory& error) {
    refuse(
        "a batch of {} at {} is too much for {}: {}. Lower batch_per_device, network.size or "
        "run.data_gb",
        runtime.group.shard_of(epoch.batch).count, fmt::join(size, "x"),
        runtime.device->description(), error.what());
  }
}

}  // namespace ingot::phtrans
