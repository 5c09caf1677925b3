// AnimeDiffusion's step, its validation, and its plans for a run and for a benchmark.
#include "models/diffusion/training.h"

#include "engine/ops/augment/whole_volume.h"
#include "engine/ops/collectives.h"
#include "engine/ops/diffusion/sampler.h"
#include "io/console.h"
#include "io/tensors/safetensors.h"
#include "models/diffusion/family.h"
#include "models/recipes.h"
#include "models/training/trainer.h"

namespace ingot::diffusion {
namespace {

constexpr std::string_view kModelEnding = ".model.safetensors";
constexpr const char* kOptimizerEnding = ".optim.safetensors";

// Loads the optimizer's moments from the file beside the model's, if any, and continues from
// `step`.
void continue_optimizer(Optimizer& optimizer, const fs::path& model, int64_t step) {
  const std::string name = model;
  const fs::path saved = name.ends_with(kModelEnding)
                             ? name.substr(0, name.size() - kModelEnding.size()) + kOptimizerEnding
                             : "";
  if (fs::exists(saved)) {
    const TensorFile file = read_safetensors(saved);
    with_context(saved, [&] { optimizer.load(file.tensors); });
    note("the optimizer goes on from {}", saved.string());
  } else {
    warn("no NAME.optim.safetensors lies beside the model, so the optimizer starts afresh");
  }
  optimizer.skip_to(step);
}

class Network : public Module {
 public:
  Network(Trainer& trainer, const TrainingConfig& config, const Description& description,
          const std::optional<RoundTrip>& trip)
      : Module(trainer), description_(description) {
    const int samples = trainer.shard.count;
    const int size = description.architecture.size;
    batch_.clean = trainer.input(ops::pictures_type(samples, size, size));
    batch_.hints = trainer.input(ops::hints_for(batch_.clean.type()));
    batch_.keys = Variable(*trainer.runtime.device, ops::keys_type(samples));
    batch_.noising = Variable(*trainer.runtime.device, ops::coefficients_type(samples));
    trainer.compile([&](const Scope& scope) {
      const Value own = loss(scope, config.dropout, trip);
      return trainer.plan.micro_batches > 1 ? own : emit(ops::AllReduce{}, own);
    });
  }

  void fill_at_random() const {
    const uint64_t seed = trainer_.plan.config.seed;
    kernels::Random random(seed, 0, trainer_.shard.first, kernels::Use::synthetic_data);
    for (const Variable& pictures : {batch_.clean, batch_.hints})
      fill_with(pictures, [&] { return random.uniform(-1, 1); });
    std::vector<kernels::SampleKey> keys;
    SamplerSteps noising;
    for (int sample = trainer_.shard.first; sample < trainer_.shard.end(); ++sample) {
      keys.push_back({seed, 0, sample});
      noising.push_back(description_.schedule.noising(random.below(description_.schedule.steps())));
    }
    batch_.keys.upload_at(0, std::as_bytes(std::span(keys)));
    batch_.noising.upload_at(0, std::as_bytes(std::span(noising)));
  }

  void complete(ModelFile& model, int64_t /*steps_done*/) const override {
    model.weights.merge(description_.schedule.buffers());
  }

 protected:
  Description description_;
  Batch batch_;

 private:
  Value loss(const Scope& scope, float dropout, const std::optional<RoundTrip>& trip) const {
    const Variable first_key(ops::key_type());
    first_key.place_in(batch_.keys, 0);
    Denoiser network{scope, description_.architecture, dropout, {scope.read(first_key)}};
    const DiffusionBatch in{scope.read(batch_.clean), scope.read(batch_.hints),
                            scope.read(batch_.keys), trainer_.runtime.dtype};
    const TensorType& pictures = batch_.clean.type();
    if (trip) {
      const int64_t values = trainer_.shard.total * volume(pictures.size()) * kernels::kColours;
      return sampling_loss(network, in, *trip, inverted(network, in, *trip), 1 / float(values));
    }
    const Value noising = scope.read(batch_.noising);
    return denoising_loss(network, in, noising, emit(ops::SampleNoise{pictures}, in.keys, noising))
        .loss;
  }
};

struct Cases {
  std::vector<ImagePair> training, validation;
};

class Training final : public Network {
 public:
  Training(Trainer& trainer, const TrainingConfig& config, const Description& description,
           const std::optional<RoundTrip>& trip, std::shared_ptr<const Cases> cases,
           SamplingOptions sampling, fs::path run)
      : Network(trainer, config, description, trip),
        config_(config),
        cases_(std::move(cases)),
        run_(std::move(run)) {
    const Shard own = trainer.runtime.group.shard_of(int(cases_->validation.size()));
    validated_ = std::span(cases_->validation).subspan(own.first, own.count);
    if (!validated_.empty()) {
      sampling.batch = std::min(sampling.batch, own.count);
      const HintParams hints{description.architecture.size, validated_[0].line.empty(),
                             config.warps, description.largest_side()};
      sampler_.emplace(trainer.store, description.architecture, hints, sampling, trainer.runtime);
      sampler_->reserve(std::ranges::max(validated_, {}, &ImagePair::max_pixels).max_pixels());
    }
    loader_ =
        make_loader(cases_->training, config, description, trainer.shard, batch_, trainer.runtime);
  }

  void start_from(const ModelFile* pretrained) override {
    const int64_t first_step = config_.first_epoch * trainer_.plan.steps_per_epoch;
    if (pretrained) {
      with_model_context(*pretrained, [&] { trainer_.store.load(parameters_of(*pretrained)); });
      note("training starts at step {}, from the weights of {}", first_step,
           pretrained->source.string());
    } else if (config_.finetunes) {
      warn("fine-tuning starts from random weights. Give a pre-trained model with --pretrained");
    }
    if (first_step > 0)
      continue_optimizer(trainer_.optimizer, pretrained ? pretrained->source : "", first_step);
  }

  void load(int64_t batch) override { loader_->load(batch); }

  Json validate(const EpochEnd& /*epoch*/, bool /*ema*/) override {
    const auto count = double(cases_->validation.size());
    std::array<float, 2> means{};
    if (sampler_) {
      sample_cases(*sampler_, validated_,
                   [&](const ImagePair& /*pair*/, const ColourResult& result) {
                     means[0] += float(psnr(result.result, result.original) / count);
                     means[1] += float(ssim(result.result, result.original) / count);
                   });
    }
    trainer_.runtime.group.all_reduce(means);
    return {{"validation_psnr", means[0]}, {"validation_ssim", means[1]}};
  }

  void on_epoch_end(const EpochEnd& epoch) override {
    const int every = config_.trainer.snapshot_every;
    if (every == 0 || !trainer_.runtime.group.is_first()) return;
    if (const int64_t done = epochs_done(epoch.steps_done); epoch.is_whole && done % every == 0)
      write_snapshot(fmt::format("ep_{}", done - 1));
    if (epoch.is_last) write_snapshot("trained");
  }

 private:
  // Upstream's tasks keep the weights and the optimizer apart, as NAME.model and NAME.optim.
  void write_snapshot(const std::string& name) const {
    write_safetensors(run_ / (name + kOptimizerEnding), {trainer_.optimizer.save(), {}});
    write_model(run_ / std::string(name).append(kModelEnding), trainer_.current_model());
  }

  TrainingConfig config_;
  std::shared_ptr<const Cases> cases_;
  fs::path run_;
  std::span<const ImagePair> validated_;  // this rank's validation cases
  std::optional<DiffusionSampler> sampler_;
  std::unique_ptr<DataLoader> loader_;
};

// A run that starts from a model or resumes a checkpoint takes that model's network and noise
// schedule. Refuses a setting that contradicts them.
Description description_for(const Settings& settings, const ModelFile* origin) {
  if (!origin) return Description(settings);
  Description description = Description::of(*origin);
  const Settings recipe = builtin_recipe(settings["recipe"].text());
  const Settings trained(description.design());
  for (const std::string& key : trained.keys()) {
    const Json& given = settings[key].value;
    if (key == "network.size" || given == recipe[key].value || given == trained[key].value)
      continue;
    if (trained[key].value.is_boolean() && settings[key].flag() == trained[key].flag()) continue;
    settings[key].reject(
        fmt::format("{}, as in {}", to_json_text(trained[key].value), origin->source.string()));
  }
  description.resize(settings["network.size"]);
  return description;
}

}  // namespace

RunPlan plan_run(const TrainingConfig& config, const RunContext& context) {
  Description description = description_for(config.schema, context.origin());
  description.shrinks_pictures = !context.began_in_format_1();
  const std::optional<RoundTrip> trip = round_trip_of(config, description.schedule);
  const SamplingOptions sampling(config, description.schedule);
  // Check prediction.size on a copy, or a bad value would show only after training.
  Description(description).resize(config.size);

  Dataset dataset(context.data, config.lines.text(), description.largest_side());
  dataset.hold_out(config.hold_out, /*keeps_copies_together=*/context.checks_split());
  context.require_none(dataset.problems);
  const auto cases = std::make_shared<Cases>();

  int64_t bytes = 0;
  for (const ImagePair& pair : dataset.cases) {
    (pair.validation ? cases->validation : cases->training).push_back(pair);

    bytes += pair.validation ? 0 : pair.bytes();
  }
  description.lines_are_for = config.lines.text().empty() ? "" : path_digest(context.data);

  const int count = int(cases->training.size());
  const int batch = context.fit_batch(config.batch, count, "picture");
  RunPlan plan(config.trainer, batch, config.trainer.batches_in(count, batch * config.accumulated));
  if (const int64_t first = config.first_epoch * plan.steps_per_epoch; first >= plan.steps)
    refuse("first_epoch starts at step {}, and the run ends at {}. Lower it", first, plan.steps);
  plan.optimizer.params.schedule.warmup_rate = plan.optimizer.params.schedule.final_rate;
  plan.micro_batches = config.accumulated;
  const char* lines = dataset.has_lines ? "given" : "drawn by XDoG";
  plan.description = description.to_json();
  plan.summary = {{"training_pictures", count},
                  {"held_out_pictures", cases->validation.size()},
                  {"lines", lines},
                  {"batch_size", batch},
                  {"steps", plan.steps},
                  {"data_bytes", bytes}};
  plan.summary.update(description.design());
  plan.overview = fmt::format("pictures: {} to train on, {} held out; their lines are {}", count,
                              cases->validation.size(), lines);
  plan.data_digest = dataset.digest;
  plan.migrate_digest = [dataset](const std::string& stored) {
    return dataset.migrate_digest(stored);
  };
  plan.cases = {"picture",
                "hold out the same pictures as it did, or none with --set data.hold_out=0",
                ids_of(cases->training), ids_of(cases->validation)};
  plan.noun = "picture";
  plan.memory_cure = "Lower batch_size and raise accumulate, or lower network.size or run.data_gb";
  plan.make_module = [=, run = context.run](Trainer& trainer) {
    return std::make_unique<Training>(trainer, config, description, trip, cases, sampling, run);
  };
  return plan;
}

RunPlan plan_benchmark(const Settings& recipe, const BenchmarkShape& shape,
                       const Runtime& runtime) {
  constexpr int kChannels = ops::DenoiserInput::kChannels;
  const int ranks = runtime.group.size();
  Settings settings = recipe;
  if (shape.classes) refuse("--classes: AnimeDiffusion has none. Leave it out");
  if (const Shape& given = shape.input; !given.empty()) {
    if (given.size() != 4 || given[1] != kChannels || given[2] != given[3])
      refuse("--shape must be the batch, 7, and the side twice, as in 8,7,256,256");
    settings.override_with({{"batch_size", double(given[0]) * ranks}, {"network.size", given[2]}},
                           "--shape");
  }
  const TrainingConfig config(settings);
  const Description description(settings);
  const int size = description.architecture.size;
  RunPlan plan = RunPlan::for_benchmark(config.trainer, std::max(config.batch, ranks));
  plan.optimizer.params.schedule.warmup_rate = plan.optimizer.params.schedule.final_rate;
  plan.description = description.to_json();
  plan.summary = {{"shape", {runtime.group.shard_of(plan.batch).count, kChannels, size, size}},
                  {"stage", config.finetunes ? "finetuning" : "pretraining"}};
  plan.summary.update(description.design());
  plan.make_module = [=, trip = round_trip_of(config, description.schedule)](Trainer& trainer) {
    auto module = std::make_unique<Network>(trainer, config, description, trip);
    module->fill_at_random();
    return module;
  };
  return plan;
}

}  // namespace ingot::diffusion
