#include "models/deepigeos/task.h"

#include "io/console.h"
#include "io/text.h"
#include "models/deepigeos/data.h"
#include "models/deepigeos/pnet_source.h"
#include "models/deepigeos/room.h"
#include "models/deepigeos/scores.h"
#include "models/deepigeos/trainer.h"
#include "models/optimizer_settings.h"

namespace ingot::deepigeos {
namespace {

const std::string kBestPrefix = "best.";
const std::string kTrainingScores = "training_scores";

struct HeldOutCase {
  std::string name;
  segmentation::Case grids;
};

// What a run takes over from its P-Net, or from its own checkpoint.
struct Inheritance {
  std::string channel = "flair";
  std::optional<double> spacing = {};
  std::optional<int> pnet_width = {};

  static Inheritance from_pnet(const Description& pnet) {
    return {pnet.channel_name(), pnet.spacing, pnet.width};
  }
  static Inheritance from_checkpoint(const Model& checkpoint) {
    const auto own =
        blaming(checkpoint, [&] { return Description::from_json(checkpoint.description); });
    return {own.channel_name(), own.spacing, own.pnet_width};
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
  if (inherited.pnet_width)
    warn_of_other_channel(data.dataset.folder, description.channel_name(), inherited.channel);
  return description;
}

class DeepIgeosTask final : public Task {
 public:
  struct Setup {
    TrainingOptions options;
    Description description;
    std::string data_digest;
    std::vector<HeldOutCase> held_out;
    fs::path run;
  };

  DeepIgeosTask(Setup setup, Trainer::Cases cases, const Settings& settings, Runtime& runtime)
      : setup_(std::move(setup)),
        order_(cases.training.size()),
        trainer_(std::move(cases), setup_.description, setup_.options,
                 optimizer_options(settings, setup_.options.total_steps(case_count())), runtime) {
    trainer_.cascade.initialise(setup_.options.seed);
  }

  void load_pnet(const Model& pnet) const {
    blaming(pnet, [&] { trainer_.cascade.load_pnet(pnet.weights); });
  }

  Optimizer& optimizer() override { return trainer_.optimizer; }
  int64_t total_steps() const override { return setup_.options.total_steps(case_count()); }
  int64_t steps_per_epoch() const override { return setup_.options.steps_per_epoch(case_count()); }
  int parts_per_step() const override { return setup_.options.batch(case_count()); }

  void prepare_batch(const StepPart& part) override { trainer_.draw(case_at(part)); }
  void train_step(const StepPart& part) override {
    trainer_.learn(case_at(part));
    if (part.index == parts_per_step() - 1) trainer_.finish_batch();
  }

  Json end_epoch(int64_t steps_done) override {
    Json figures = Json::object();
    if (holds_cases_out()) figures = validate(steps_done);
    if (setup_.options.score_training_steps)
      figures.update(ScoreSums(trainer_.training_scores.download()).figures("training_"));
    const TensorType& sums = trainer_.training_scores.type();
    trainer_.training_scores.upload(HostTensor(sums.dtype, sums.shape));
    return figures;
  }

  bool holds_cases_out() const override { return !setup_.held_out.empty(); }
  Model model() const override {
    Model result{best_ ? best_->weights : trainer_.cascade.save(), setup_.description.to_json()};
    if (best_) result.description["best"] = best_->to_json();
    return result;
  }
  Model checkpoint() const override {
    Model result{trainer_.cascade.save(), setup_.description.to_json()};
    result.training_state["data_digest"] = setup_.data_digest;
    if (best_) {
      result.training_state["best"] = best_->to_json();
      result.training_tensors = with_prefix(best_->weights, kBestPrefix);
    }
    result.training_tensors[kTrainingScores] = trainer_.training_scores.download();
    return result;
  }
  void restore(const Model& checkpoint) override {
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

  int case_count() const { return int(order_.size()); }

  int case_at(const StepPart& part) {
    if (const int64_t epoch = part.step / steps_per_epoch(); epoch != shuffled_epoch_) {
      kernels::Random random(setup_.options.seed, epoch, 0, kernels::Use::case_order);
      std::iota(order_.begin(), order_.end(), 0);
      for (int i = case_count() - 1; i > 0; --i) std::swap(order_[i], order_[random.below(i + 1)]);
      shuffled_epoch_ = epoch;
    }
    return order_[(part.step % steps_per_epoch() * parts_per_step() + part.index) % case_count()];
  }

  Json validate(int64_t steps_done) {
    double loss = 0;
    ScoreSums sums;
    for (int i = 0; i < std::ssize(setup_.held_out); ++i) {
      const Validated validated = trainer_.validate(i);
      loss += validated.loss / double(setup_.held_out.size());
      sums.add(validated.scores);
      if (setup_.options.save_validation_masks) save_masks(i, (steps_done - 1) / steps_per_epoch());
    }
    if (loss < (best_ ? best_->loss : INFINITY))
      best_ = {steps_done, loss, trainer_.cascade.save()};
    Json figures{{"validation_loss", loss}};
    figures.update(sums.figures("validation_"));
    return figures;
  }

  // Named as upstream names them, but on the grid of their source.
  void save_masks(int index, int64_t epoch) const {
    const auto& [name, grids] = setup_.held_out[index];
    const fs::path folder = setup_.run / "val_preds" / fmt::format("epoch_{:03}", epoch);
    make_folder(folder);
    const NetworkGrid grid(grids.image.geometry(), setup_.description.spacing);
    const auto write = [&](const char* ending, bool proposal) {
      std::string file = name + ending;
      std::ranges::replace(file, '/', '_');  // dataset.json may name a case anything
      const HostTensor mask = trainer_.mask(index, proposal);
      write_mask(folder / file, grids.source,
                 on_source_grid(grid.on_source(mask.values<int16_t>()), grids), /*replace=*/true);
    };
    write(trainer_.cascade.refines() ? "_rnet_pred.nii.gz" : "_pred.nii.gz", false);
    if (trainer_.cascade.refines()) write("_pnet_pred.nii.gz", true);
  }

  Setup setup_;
  std::vector<int> order_;  // of the training cases, in one epoch
  int64_t shuffled_epoch_ = -1;
  Trainer trainer_;
  std::optional<Best> best_;
};

struct Census {
  int training_cases = 0;
  size_t bytes = 0;
  Index3 largest{0, 0, 0};
  fs::path largest_file;

  void add(const PreparedCase& prepared, const LabelledData& data) {
    const Index3& size = prepared.sample.size;
    bytes += volume(size) * (sizeof(float) + sizeof(int16_t));
    training_cases += int(!prepared.held_out);
    if (volume(size) <= volume(largest)) return;
    largest = size;
    largest_file = data.image_of(*prepared.files);
  }
};

}  // namespace

DataCheck check_data(const Settings& settings, const fs::path& folder) {
  const TrainingOptions options(settings);
  Inheritance inherited;
  if (is_rnet(settings) && !settings.text("pnet.model").empty()) {
    inherited = Inheritance::from_pnet(find_pnet(settings, {}).description);
  } else if (is_rnet(settings)) {
    note("only the data is checked. Pass --pnet to check the P-Net too");
  }
  const LabelledData data(settings, folder, inherited.channel);
  Description description = describe(settings, options, data, inherited);
  Census census;
  const TrainingData prepared = prepare_cases(
      data, settings, description.spacing, [](const Index3& /*size*/) {},
      [&](const PreparedCase& one) { census.add(one, data); });
  if (!prepared.problems.empty()) return {prepared.problems, {}};

  description.held_out = prepared.held_out;
  Json plan{{"cases", data.dataset.cases.size()},
            {"training_cases", census.training_cases},
            {"steps", options.total_steps(census.training_cases)},
            {"data_bytes", census.bytes},
            {"largest_volume", census.largest}};
  plan.update(description.to_json());
  return {{}, plan};
}

std::unique_ptr<Task> make_task(const Settings& settings, const TaskRequest& request,
                                Runtime& runtime) {
  const TrainingOptions options(settings);
  std::optional<TrainedPnet> pnet;
  Inheritance inherited;
  if (request.checkpoint) {
    inherited = Inheritance::from_checkpoint(*request.checkpoint);
  } else if (is_rnet(settings)) {
    inherited = Inheritance::from_pnet(pnet.emplace(find_pnet(settings, request.run)).description);
  }
  const LabelledData data(settings, request.data, inherited.channel);
  DeepIgeosTask::Setup setup{
      options, describe(settings, options, data, inherited), {}, {}, request.run};

  Device& device = *runtime.device;
  const Room room(options.architecture.width, runtime);
  Trainer::Cases cases;
  Census census;
  const auto store = [&](PreparedCase prepared) {
    census.add(prepared, data);
    try {
      (prepared.held_out ? cases.validation : cases.training)
          .emplace_back(prepared.files->name, prepared.sample, device);
    } catch (const OutOfMemory&) {
      refuse(
          "{}: takes over {} once preprocessed, which is more than {} has free. Use fewer cases, "
          "a larger plan.spacing or a larger device",
          request.data.string(), format_bytes(double(census.bytes)), device.description());
    }
    if (prepared.held_out)
      setup.held_out.push_back({prepared.files->name, std::move(prepared.scan)});
  };
  const TrainingData prepared = prepare_cases(
      data, settings, setup.description.spacing, [&](const Index3& size) { room.check(size); },
      store);
  refuse_problems(request.data, prepared.problems);
  setup.description.held_out = prepared.held_out;
  setup.data_digest = prepared.digest;
  note("cases: {} to train on, {} held out; channel {}; whole volumes of up to {} at {:.3g} mm",
       census.training_cases, prepared.held_out.size(), setup.description.channel_name(),
       fmt::join(census.largest, "x"), setup.description.spacing);

  const std::string subject = fmt::format("{}, beside {} of data", census.largest_file.string(),
                                          format_bytes(double(census.bytes)));
  auto task = about(subject, [&] {
    return room.fit(census.largest, [&] {
      return std::make_unique<DeepIgeosTask>(std::move(setup), std::move(cases), settings, runtime);
    });
  });
  if (pnet) task->load_pnet(pnet->model);
  return task;
}

}  // namespace ingot::deepigeos
