#include "models/deepigeos/task.h"

#include "io/console.h"
#include "io/tensors/tensor_cache.h"
#include "io/text.h"
#include "models/deepigeos/data.h"
#include "models/deepigeos/pnet_source.h"
#include "models/deepigeos/room.h"
#include "models/deepigeos/scores.h"
#include "models/deepigeos/validation.h"
#include "models/optimizer_settings.h"
#include "models/pretrained.h"
#include "models/segmentation/sides.h"

namespace ingot::deepigeos {
namespace {

constexpr const char* kBestPrefix = "best.";
constexpr const char* kTrainingScores = "training_scores";

// What a run takes over from its P-Net, or from its own checkpoint.
struct Inheritance {
  std::string channel = "flair";
  std::optional<double> spacing = {};
  std::optional<int> pnet_width = {};
  std::optional<int> batch = {};  // so that an epoch keeps its steps on any number of devices

  static Inheritance from_pnet(const Description& pnet) {
    return {pnet.channel_name(), pnet.spacing, pnet.width};
  }
  static Inheritance from_checkpoint(const ModelFile& checkpoint) {
    return with_model_context(checkpoint, [&]() -> Inheritance {
      const auto own = Description::from_json(checkpoint.description);
      return {own.channel_name(), own.spacing, own.pnet_width,
              std::max(checkpoint.training_state.at("batch").get<int>(), 1)};
    });
  }
};

Description describe(const Settings& settings, const TrainingOptions& options,
                     const LabelledData& data, const Inheritance& inherited) {
  if (options.spacing && inherited.spacing && options.spacing != inherited.spacing)
    settings.reject("plan.spacing",
                    fmt::format("auto or {}, as for its P-Net", *inherited.spacing));
  Description description{data.dataset.channel_names, data.channel,
                          inherited.spacing.value_or(options.spacing.value_or(1)),
                          options.architecture.width, inherited.pnet_width};
  if (inherited.pnet_width && !data.began_in_format_1)
    check_data_channel(settings, data.dataset.folder, description.channel_name(),
                       inherited.channel);
  return description;
}

class DeepIgeosTask final : public Task {
 public:
  struct Setup {
    TrainingOptions options;
    Description description;
    std::string data_digest;
    Validation validation;
    fs::path run;
    int batch;
  };

  DeepIgeosTask(Setup setup, Trainer::Cases cases, const Settings& settings, Runtime& runtime)
      : setup_(std::move(setup)),
        group_(runtime.group),
        epochs_(int(cases.training.size()), setup_.batch, setup_.options.seed),
        trainer_(std::move(cases), epochs_, setup_.description, setup_.options,
                 optimizer_options(settings, setup_.options.length.total_steps(epochs_.steps())),
                 runtime) {
    trainer_.cascade.initialise(setup_.options.seed);
  }

  void load_pnet(const ModelFile& pnet) const {
    with_model_context(pnet, [&] { trainer_.cascade.load_pnet(pnet.weights); });
  }

  void start_from(const ModelFile& pretrained) {
    const ParameterStore& store = trainer_.cascade.store();
    store.load(with_pretrained(store.save(), pretrained));
  }

  Optimizer& optimizer() override { return trainer_.optimizer; }
  int64_t total_steps() const override {
    return setup_.options.length.total_steps(epochs_.steps());
  }
  int64_t steps_per_epoch() const override { return epochs_.steps(); }
  int parts_per_step() const override { return ceil_div(epochs_.batch(), group_.size()); }

  void prepare_batch(const StepPart& part) override {
    if (const std::optional<int> index = case_at(part)) trainer_.draw(*index);
  }
  void train_step(const StepPart& part) override {
    if (const std::optional<int> index = case_at(part)) trainer_.learn(*index);
    if (part.index == parts_per_step() - 1)
      trainer_.finish_batch(int(epochs_.cases_of(part.step).size()));
  }

  Json end_epoch(int64_t steps_done) override {
    Json figures = Json::object();
    if (has_validation()) figures = validate(steps_done);
    if (setup_.options.score_training_steps)
      figures.update(ScoreSums(trainer_.training_scores.download()).figures("training_"));
    const TensorType& sums = trainer_.training_scores.type();
    trainer_.training_scores.upload(HostTensor(sums.dtype, sums.shape));
    return figures;
  }

  bool has_validation() const override { return !setup_.validation.cases.empty(); }
  ModelFile model() const override {
    ModelFile result{best_ ? best_->weights : trainer_.cascade.save(),
                     setup_.description.to_json()};
    if (best_) result.description["best"] = best_->to_json();
    return result;
  }
  ModelFile checkpoint() const override {
    ModelFile result{trainer_.cascade.save(), setup_.description.to_json()};
    result.training_state["data_digest"] = setup_.data_digest;
    result.training_state["batch"] = epochs_.batch();
    if (best_) {
      result.training_state["best"] = best_->to_json();
      result.training_tensors = with_prefix(best_->weights, kBestPrefix);
    }
    result.training_tensors[kTrainingScores] = trainer_.training_scores.download();
    return result;
  }
  void restore(const ModelFile& checkpoint) override {
    check_same_data(checkpoint, setup_.data_digest);
    if (const Json* best = find_member(checkpoint.training_state, "best")) {
      best_ = {best->at("step"), best->at("validation_loss"),
               under_prefix(checkpoint.training_tensors, kBestPrefix)};
      trainer_.cascade.load(best_->weights);  // only to refuse damaged ones now, and not at the end
    }
    trainer_.cascade.load(checkpoint.weights);
    const auto scores = checkpoint.training_tensors.find(kTrainingScores);
    if (scores == checkpoint.training_tensors.end() || scores->second.dtype() != DType::f32 ||
        scores->second.shape() != trainer_.training_scores.type().shape) {
      refuse("its {} are damaged. Restore it from a copy", kTrainingScores);
    }
    trainer_.training_scores.upload(scores->second);
  }

 private:
  struct Best {
    int64_t step;
    double loss;
    NamedTensors weights;

    Json to_json() const { return {{"step", step}, {"validation_loss", loss}}; }
  };

  // Ranks take the samples of a batch in turn, and the last may find none left.
  std::optional<int> case_at(const StepPart& part) {
    const std::span<const int> cases = epochs_.cases_of(part.step);
    const int sample = part.index * group_.size() + group_.rank();
    return sample < std::ssize(cases) ? std::optional(cases[sample]) : std::nullopt;
  }

  Json validate(int64_t steps_done) {
    const fs::path masks =
        setup_.run / "val_preds" / fmt::format("epoch_{:03}", (steps_done - 1) / epochs_.steps());
    Json figures = setup_.validation.run(trainer_, group_,
                                         setup_.options.save_validation_masks ? masks : fs::path());
    if (const double loss = figures["validation_loss"]; loss < (best_ ? best_->loss : INFINITY))
      best_ = {steps_done, loss, trainer_.cascade.save()};
    return figures;
  }

  Setup setup_;
  ProcessGroup group_;
  Epochs epochs_;
  Trainer trainer_;
  std::optional<Best> best_;
};

struct Census {
  int training_cases = 0;
  size_t bytes = 0;
  Index3 largest{0, 0, 0};
  fs::path largest_file;

  void add(const PreparedCase& prepared) {
    const Index3& size = prepared.sample.size;
    bytes += volume(size) * (sizeof(float) + sizeof(int16_t));
    training_cases += int(!prepared.held_out);
    if (volume(size) <= volume(largest)) return;
    largest = size;
    largest_file = prepared.image;
  }
};

StoredCase in_cache(const PreparedCase& prepared, const std::shared_ptr<TensorCache>& cache) {
  const Sample& sample = prepared.sample;
  const Digest key = Digest()
                         .add(std::as_bytes(std::span(sample.image)))
                         .add(std::as_bytes(std::span(sample.labels)));
  cache->keep({key}, [&] {
    return TensorFile{
        {{"image", HostTensor::of(sample.image)}, {"labels", HostTensor::of(sample.labels)}}, {}};
  });
  return {prepared.name, sample, [cache, key] { return cache->map({key}); }};
}

}  // namespace

DataCheck check_data(const Settings& settings, const CheckRequest& request) {
  const TrainingOptions options(settings);
  read_pretrained(settings, nullptr, request.pending_models);
  Inheritance inherited;
  if (is_rnet(settings) && !settings.text("pnet.model").empty()) {
    inherited = Inheritance::from_pnet(find_pnet(settings, {}, request.pending_models).description);
  } else if (is_rnet(settings)) {
    note("only the data is checked. Pass --pnet to check the P-Net too");
  }
  const LabelledData data(settings, request.data, inherited.channel);
  Description description = describe(settings, options, data, inherited);
  Census census;
  const TrainingData prepared = prepare_cases(
      data, settings, description.spacing, [](const Index3& /*size*/) {},
      [&](const PreparedCase& one) { census.add(one); });
  if (!prepared.problems.empty()) return {prepared.problems, {}};

  description.held_out = prepared.held_out;
  Json plan{{"cases", data.dataset.cases.size()},
            {"training_cases", census.training_cases},
            {"steps", options.length.total_steps(
                          Epochs(census.training_cases, options.batch_per_device, 0).steps())},
            {"data_bytes", census.bytes},
            {"largest_volume", census.largest}};
  plan.update(description.to_json());
  return {{}, plan, description.to_json()};
}

std::unique_ptr<Task> make_task(const Settings& settings, const TaskRequest& request,
                                Runtime& runtime) {
  const TrainingOptions options(settings);
  const std::optional<ModelFile> pretrained = read_pretrained(settings, request.checkpoint);
  std::optional<TrainedPnet> pnet;
  Inheritance inherited;
  if (request.checkpoint) {
    inherited = Inheritance::from_checkpoint(*request.checkpoint);
  } else if (is_rnet(settings)) {
    inherited = Inheritance::from_pnet(pnet.emplace(find_pnet(settings, request.run)).description);
  }
  LabelledData data(settings, request.data, inherited.channel);
  data.began_in_format_1 = began_in_format_1(request.checkpoint);
  const ProcessGroup& group = runtime.group;
  const Description description = describe(settings, options, data, inherited);
  DeepIgeosTask::Setup setup{
      options, description, {},
      {},      request.run, inherited.batch.value_or(options.batch_per_device * group.size())};

  if (const std::vector<std::string> sided = sided_classes(data.dataset.scheme);
      !sided.empty() && !data.began_in_format_1 && options.augmentation.mirror_probability > 0) {
    note("scans are not mirrored from left to right, since these classes have a side: {}",
         short_list(sided));
    setup.options.augmentation.mirror_axes &= ~1U;  // the network's first axis runs across
  }
  Device& device = *runtime.device;
  const Room room(options.architecture.width, runtime);
  const size_t budget = options.data_budget.bytes(runtime);
  const auto cache = std::make_shared<TensorCache>(request.cache, CacheFolder::Kind::deepigeos);
  Trainer::Cases cases;
  Census census;
  const auto store = [&](const PreparedCase& prepared) {
    if (prepared.held_out) {
      std::vector<HeldOutCase>& held_out = setup.validation.cases;
      held_out.push_back({prepared.name, prepared.scan, prepared.grid});
      if ((std::ssize(held_out) - 1) % group.size() != group.rank()) return;
    }
    census.add(prepared);
    (prepared.held_out ? cases.validation : cases.training)
        .push_back(census.bytes <= budget ? StoredCase(prepared.name, prepared.sample, device)
                                          : in_cache(prepared, cache));
  };
  const TrainingData prepared = prepare_cases(
      data, settings, setup.description.spacing, [&](const Index3& size) { room.check(size); },
      store, group);
  refuse_problems(request.data, prepared.problems);
  setup.description.held_out = prepared.held_out;
  setup.data_digest = prepared.digest;
  note("cases: {} to train on, {} held out; channel {}; whole volumes of up to {} at {:.3g} mm",
       census.training_cases, prepared.held_out.size(), setup.description.channel_name(),
       fmt::join(census.largest, "x"), setup.description.spacing);

  if (census.bytes > budget) {
    note(
        "the data takes {}, and run.data_gb allows {}, so the rest is read from the cache for each "
        "step",
        format_bytes(double(census.bytes)), format_bytes(double(budget)));
  }
  if (const int batch = std::min(setup.batch, census.training_cases); batch < group.size())
    note("a batch has {} volume{}, so not all {} ranks train", batch, batch == 1 ? "" : "s",
         group.size());

  const std::string subject = fmt::format("{}, beside {} of data", census.largest_file.string(),
                                          format_bytes(double(std::min(census.bytes, budget))));
  auto task = with_context(subject, [&] {
    return room.fit(census.largest, [&] {
      return std::make_unique<DeepIgeosTask>(std::move(setup), std::move(cases), settings, runtime);
    });
  });
  if (pnet) task->load_pnet(pnet->model);
  if (pretrained) task->start_from(*pretrained);
  return task;
}

}  // namespace ingot::deepigeos
