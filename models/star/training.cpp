// STAR's step, its validation, and its plans for a run and for a benchmark.
#include "models/star/training.h"

#include "io/console.h"
#include "models/star/family.h"
#include "models/training/pretrained.h"
#include "models/training/trainer.h"

namespace ingot::star {
namespace {

constexpr int kBenchmarkBatch = 32;  // upstream's 128, over its four GPUs
constexpr int kBenchmarkPoints = 98;

class Network : public Module {
 public:
  Network(Trainer& trainer, const Description& description, const LossOptions& options)
      : Module(trainer),
        description_(description),
        batch_(description, trainer.shard.count, trainer.runtime.dtype,
               std::bind_front(&Trainer::input, &trainer)) {
    trainer.compile([&](const Scope& scope) {
      Loss loss(options,
                {scope.read(batch_.landmarks), scope.read(batch_.point_maps),
                 scope.read(batch_.edge_maps)},
                trainer.shard.total, trainer.runtime.dtype);
      network(scope, scope.read(batch_.image), description.architecture, description.scheme,
              &trainer.runtime.group,
              [&](int /*stack*/, const StackOutputs& outputs) { loss.add(outputs); });
      return loss.total();
    });
  }

  void fill_at_random() const {
    kernels::Random random(trainer_.plan.config.seed, 0, trainer_.runtime.group.rank(),
                           kernels::Use::synthetic_data);
    fill_with(batch_.image, [&] { return random.uniform(-1, 1); });
    fill_with(batch_.landmarks, [&] { return random.uniform(-0.8F, 0.8F); });
    for (const Variable& maps : {batch_.point_maps, batch_.edge_maps}) {
      if (maps) fill_with(maps, [&] { return random.uniform(0, 0.22F); });
    }
  }

  void complete(ModelFile& model, int64_t steps_done) const override {
    model.weights = with_buffers(std::move(model.weights), description_.architecture,
                                 description_.scheme, steps_done);
  }

 protected:
  Description description_;
  Batch batch_;
};

class Training final : public Network {
 public:
  Training(Trainer& trainer, std::shared_ptr<const FaceCrops> crops, const TrainingConfig& config)
      : Network(trainer, crops->description, config.loss),
        crops_(std::move(crops)),
        validated_(trainer.runtime.group.shard_of(int(crops_->validation.size()))),
        loader_(make_loader(*crops_, config, trainer.shard, trainer.optimizer.step_counter(),
                            batch_, trainer.runtime)) {
    for (ParameterStore* store : {&trainer.store, trainer.optimizer.ema()}) {
      if (store && trainer.plan.has_validation())
        networks_.emplace_back(description_, *store,
                               std::clamp(validated_.count, 1, config.prediction_batch),
                               trainer.runtime);
    }
  }

  void start_from(const ModelFile* pretrained) override {
    // Upstream loads whichever tensors fit. If even the first layer does not, none will, so refuse.
    const ReinitPolicy any_but_first{
        [](const std::string& name) { return name != "pre.0.conv.weight"; }};
    if (pretrained)
      trainer_.store.load(with_pretrained(trainer_.store.save(), *pretrained, any_but_first));
  }

  void load(int64_t batch) override { loader_->load(batch); }

  // Like upstream's validation, this clamps the ground truth to the crop before it scores.
  Json validate(const EpochEnd& /*epoch*/, bool ema) override {
    const float edge = float(description_.architecture.size) - 0.5F;
    std::vector<const Picture*> pictures(validated_.count);
    for (int i = 0; i < validated_.count; ++i)
      pictures[i] = &crops_->validation[validated_.first + i].picture;
    std::vector<float> errors(validated_.total);
    for (int face = validated_.first;
         const Landmarks& found : networks_[ema ? 1 : 0].locate(pictures)) {
      Points truth = crops_->validation[face].points;
      for (auto& [x, y] : truth) x = std::clamp(x, -0.5F, edge), y = std::clamp(y, -0.5F, edge);
      errors[face++] = float(face_error(found.points, truth, description_.scheme));
    }
    trainer_.runtime.group.all_reduce(errors);
    const Scores scores({errors.begin(), errors.end()}, description_.scheme.threshold);
    return {{"validation_nme", scores.nme()},
            {"validation_fr", scores.failure_rate()},
            {"validation_auc", scores.auc()}};
  }

 private:
  std::shared_ptr<const FaceCrops> crops_;
  Shard validated_;  // this rank's validation faces
  std::unique_ptr<DataLoader> loader_;
  std::vector<CropNetwork> networks_;  // one for the weights, and one for any EMA
};

}  // namespace

RunPlan plan_run(const TrainingConfig& config, const RunContext& context) {
  const auto crops = std::make_shared<const FaceCrops>(
      Dataset(context.data, config, config.validation_part, nullptr,
              context.checks_split() ? config.test_part : ""),
      config, context);
  const Description& description = crops->description;
  const Scheme& scheme = description.scheme;
  if (scheme.opposite.empty() && config.augmentation.mirror > 0)
    warn(fmt::format(
        "no definition has {} points, so faces are not mirrored. Set landmarks.flip_pairs",
        scheme.count));
  if (scheme.edges.empty() && config.architecture.attention)
    note("the network has no edge maps, since landmarks.edges gives none");

  const int faces = int(crops->training.size());
  const int batch = context.fit_batch(config.batch, faces, "face");
  if (batch > faces)
    refuse("the data has {} faces to train on, which is fewer than the {} ranks. Use fewer devices",
           faces, context.ranks());
  int64_t bytes = 0;
  for (const FaceCrop& crop : crops->training) bytes += crop.bytes();

  RunPlan plan(config.trainer, batch, faces / batch);
  plan.description = description.to_json();
  plan.summary = {{"format", name_of(crops->dataset.format)},
                  {"photographs", crops->dataset.photos.size()},
                  {"training_faces", faces},
                  {"held_out_faces", crops->validation.size()},
                  {"test_faces", crops->ids.test.size()},
                  {"batch_size", batch},
                  {"steps", plan.steps},
                  {"data_bytes", bytes}};
  plan.summary.update(plan.description);
  plan.summary["held_out_from"] = crops->validation.empty() ? "" : crops->validation_source;
  plan.cases = crops->ids;
  const size_t tested = crops->ids.test.size();
  plan.overview = fmt::format("faces: {} to train on, {} held out{}{}; {} points ({}), from {}",
                              faces, crops->validation.size(),
                              plan.has_validation() ? " (" + crops->validation_source + ")" : "",
                              tested > 0 ? fmt::format(", {} to test on at the end", tested) : "",
                              scheme.count, scheme.name, name_of(crops->dataset.format));
  plan.data_digest = crops->digest;
  plan.best_metric = "validation_nme";
  plan.noun = "face";
  plan.memory_cure = "Lower batch_size, run.data_gb or data.largest_face, or use more devices";
  plan.make_module = [=](Trainer& trainer) {
    return std::make_unique<Training>(trainer, crops, config);
  };
  return plan;
}

RunPlan plan_benchmark(const Settings& recipe, const BenchmarkShape& shape,
                       const Runtime& runtime) {
  Settings settings = recipe;
  if (const Shape& given = shape.input; !given.empty()) {
    if (given.size() != 4 || given[1] != 3 || given[2] != given[3])
      refuse("--shape must be the batch, 3, and the crop's size twice, as in 32,3,256,256");
    settings.override_with({{"batch_size", given[0]}, {"network.size", given[2]}}, "--shape");
  }
  const TrainingConfig config(settings);
  const int samples =
      settings["batch_size"].is_default() ? std::min(config.batch, kBenchmarkBatch) : config.batch;
  const Description description{config.architecture,
                                Scheme::from(settings, shape.classes.value_or(kBenchmarkPoints))};
  const int size = config.architecture.size;
  RunPlan plan = RunPlan::for_benchmark(config.trainer, samples * runtime.group.size());
  plan.description = description.to_json();
  plan.summary = {{"shape", {samples, 3, size, size}},
                  {"classes", description.scheme.count},
                  {"network", config.architecture.to_json()},
                  {"edges", description.scheme.edges}};
  plan.make_module = [description, loss = config.loss](Trainer& trainer) {
    auto module = std::make_unique<Network>(trainer, description, loss);
    module->fill_at_random();
    return module;
  };
  return plan;
}

}  // namespace ingot::star
