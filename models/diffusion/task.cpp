#include "models/diffusion/task.h"

#include "io/console.h"
#include "models/diffusion/evaluation.h"
#include "models/diffusion/scores.h"
#include "models/diffusion/supply.h"
#include "models/diffusion/upstream_files.h"
#include "models/pretrained.h"
#include "models/run_batch.h"

namespace ingot::diffusion {
namespace {

TrainingOptions training_options(const Settings& settings,
                                 const std::optional<ModelFile>& pretrained,
                                 const ModelFile* checkpoint) {
  TrainingOptions options(settings, pretrained ? &*pretrained : checkpoint);
  options.description.shrinks_pictures = !began_in_format_1(checkpoint);
  return options;
}

Dataset training_data(const Settings& settings, const fs::path& data,
                      const TrainingOptions& options) {
  Dataset dataset(data, settings.text("data.lines"), options.description.largest_side());
  dataset.hold_out(options.hold_out);
  return dataset;
}

std::vector<Artwork> cases_where(const Dataset& dataset, bool held_out) {
  std::vector<Artwork> cases = dataset.cases;
  std::erase_if(cases, [&](const Artwork& one) { return one.held_out != held_out; });
  return cases;
}

Description with_data(Description description, const Dataset& dataset, const Settings& settings,
                      const fs::path& data) {
  description.held_out.clear();
  std::ranges::transform(cases_where(dataset, true), std::back_inserter(description.held_out),
                         &Artwork::name);
  description.lines_are_for = settings.text("data.lines").empty() ? "" : place_digest(data);
  return description;
}

// How a run goes through its data.
struct RunPlan {
  RunPlan(const Dataset& dataset, const TrainingOptions& options, int ranks,
          const ModelFile* checkpoint = nullptr)
      : cases(int(std::ranges::count(dataset.cases, false, &Artwork::held_out))),
        batch(run_batch(options.batch, cases, "picture", ranks, checkpoint)),
        steps_per_epoch(options.steps_in_epoch(cases, batch)),
        steps(options.length.total_steps(steps_per_epoch)),
        first_step(options.first_epoch * steps_per_epoch) {
    if (first_step >= steps)
      refuse("first_epoch starts at step {}, and the run ends at {}. Lower it", first_step, steps);
  }

  int cases, batch, steps_per_epoch;
  int64_t steps, first_step;
};

class ColouringTask final : public Task {
 public:
  ColouringTask(const Dataset& dataset, TrainingOptions options, const RunPlan& plan,
                const Settings& settings, const TaskRequest& request, Runtime& runtime)
      : options_(std::move(options)),
        plan_(plan),
        digest_(dataset.digest),
        group_(runtime.group),
        files_(settings, group_.is_first() ? request.run : fs::path()),
        trainer_(options_, plan.batch, update_options(settings, plan.steps), runtime) {
    Description& description = options_.description;
    description = with_data(description, dataset, settings, request.data);

    const std::vector<Artwork> held_out = cases_where(dataset, true);
    const Shard own = group_.shard_of(int(held_out.size()));
    validated_.assign(held_out.begin() + own.first, held_out.begin() + own.end());
    if (!validated_.empty()) {
      options_.sampling.batch = std::min(options_.sampling.batch, own.count);
      painter_.emplace(trainer_.store, description.architecture,
                       HintParams{description.architecture.size, !dataset.has_lines, options_.warps,
                                  description.largest_side()},
                       options_.sampling, runtime);
      painter_->make_room(std::ranges::max(validated_, {}, &Artwork::max_pixels).max_pixels());
    }
    supply_.emplace(cases_where(dataset, false), options_, trainer_.shard, trainer_.batch, runtime);
  }

  void start_from(const std::optional<ModelFile>& pretrained) {
    if (pretrained) {
      with_model_context(*pretrained, [&] { trainer_.store.load(parameters_of(*pretrained)); });
      note("training starts at step {}, from the weights of {}", plan_.first_step,
           pretrained->source.string());
    } else if (options_.finetuning) {
      warn("fine-tuning starts from random weights. Give a pre-trained model with --pretrained");
    }
    if (plan_.first_step > 0)
      continue_optimizer(trainer_.optimizer, pretrained ? pretrained->source : "",
                         plan_.first_step);
  }

  Optimizer& optimizer() override { return trainer_.optimizer; }
  int64_t total_steps() const override { return plan_.steps; }
  int64_t steps_per_epoch() const override { return plan_.steps_per_epoch; }
  int parts_per_step() const override { return options_.accumulated; }

  void prepare_batch(const StepPart& part) override {
    supply_->draw(part.step * options_.accumulated + part.index);
  }
  void train_step(const StepPart& part) override { trainer_.learn(part.index); }

  Json end_epoch(int64_t steps_done) override {
    const bool last = steps_done == plan_.steps;
    std::optional<int64_t> epochs;  // the last one may be cut short
    if (steps_done % plan_.steps_per_epoch == 0) epochs = steps_done / plan_.steps_per_epoch;
    for (const std::string& name : files_.due(epochs, last))
      files_.write(name, model(), trainer_.optimizer);
    const bool validates = last || epochs.value_or(1) % options_.validate_every == 0;
    return validates && has_validation() ? validate() : Json::object();
  }

  bool has_validation() const override { return !options_.description.held_out.empty(); }
  ModelFile model() const override { return model_of(trainer_.store.save(), options_.description); }
  ModelFile checkpoint() const override {
    ModelFile result = model();
    result.training_state = {{"data_digest", digest_}, {"batch", plan_.batch}};
    return result;
  }
  void restore(const ModelFile& checkpoint) override {
    check_same_data(checkpoint, digest_);
    trainer_.store.load(parameters_of(checkpoint));
  }

 private:
  Json validate() {
    const auto count = double(options_.description.held_out.size());
    std::array<float, 2> means{};
    if (painter_) {
      paint_cases(*painter_, options_.sampling.batch, validated_,
                  [&](const Artwork& /*artwork*/, const Painting& painting) {
                    means[0] += float(psnr(painting.result, painting.original) / count);
                    means[1] += float(ssim(painting.result, painting.original) / count);
                  });
    }
    group_.all_reduce(means);
    return {{"validation_psnr", means[0]}, {"validation_ssim", means[1]}};
  }

  TrainingOptions options_;
  RunPlan plan_;
  std::string digest_;
  ProcessGroup group_;
  UpstreamFiles files_;
  Trainer trainer_;
  std::vector<Artwork> validated_;  // this rank's share
  std::optional<Painter> painter_;
  std::optional<PictureSupply> supply_;  // last, since its budget is a share of the memory left
};

}  // namespace

DataCheck check_pictures(const Settings& settings, const CheckRequest& request) {
  std::vector<std::string> problems;
  std::optional<ModelFile> pretrained;
  collect_errors(problems,
                 [&] { pretrained = read_pretrained(settings, nullptr, request.pending_models); });
  const TrainingOptions options = training_options(settings, pretrained, nullptr);
  static_cast<void>(UpstreamFiles(settings, {}));
  const Dataset dataset = training_data(settings, request.data, options);
  problems.insert(problems.end(), dataset.problems.begin(), dataset.problems.end());
  if (!problems.empty()) return {problems, {}};

  const RunPlan run(dataset, options, 1);
  int64_t bytes = 0;
  for (const Artwork& one : cases_where(dataset, false)) bytes += one.bytes();
  Json plan{{"training_pictures", run.cases},
            {"held_out_pictures", std::ssize(dataset.cases) - run.cases},
            {"lines", dataset.has_lines ? "given" : "drawn by XDoG"},
            {"batch_size", run.batch},
            {"steps", run.steps},
            {"data_bytes", bytes}};
  plan.update(options.description.design());
  return {{}, plan, with_data(options.description, dataset, settings, request.data).to_json()};
}

std::unique_ptr<Task> make_task(const Settings& settings, const TaskRequest& request,
                                Runtime& runtime) {
  const std::optional<ModelFile> pretrained = read_pretrained(settings, request.checkpoint);
  const TrainingOptions options = training_options(settings, pretrained, request.checkpoint);
  const auto dataset = runtime.group.once_per_process(
      [&] { return training_data(settings, request.data, options); });
  refuse_problems(request.data, dataset->problems);
  const RunPlan plan(*dataset, options, runtime.group.size(), request.checkpoint);
  note("pictures: {} to train on, {} held out; their lines are {}", plan.cases,
       std::ssize(dataset->cases) - plan.cases, dataset->has_lines ? "given" : "drawn by XDoG");
  try {
    auto task =
        std::make_unique<ColouringTask>(*dataset, options, plan, settings, request, runtime);
    if (!request.checkpoint) task->start_from(pretrained);
    return task;
  } catch (const OutOfMemory& error) {
    refuse(
        "{} pictures at once are too many for {}: {}. Lower batch_size and raise accumulate, or "
        "lower network.size or run.data_gb",
        runtime.group.shard_of(plan.batch).count, runtime.device->description(), error.what());
  }
}

}  // namespace ingot::diffusion
