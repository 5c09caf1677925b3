// DeepIGeoS's plans for a run and for a benchmark.
#include "engine/ops/collectives.h"
#include "io/console.h"
#include "layers/segmentation_loss.h"
#include "models/deepigeos/family.h"
#include "models/deepigeos/module.h"
#include "models/deepigeos/predictor.h"

namespace ingot::deepigeos {
namespace {

// What a run takes over from its P-Net, or from its own checkpoint.
struct InheritedConfig {
  std::string channel = "flair";
  std::optional<double> spacing = {};
  std::optional<int> pnet_width = {};
};

InheritedConfig inherited_from(const ModelFile* checkpoint, const ModelFile* pnet) {
  if (!checkpoint && !pnet) return {};
  const auto origin = read_description<Description>(checkpoint ? *checkpoint : *pnet);
  return {origin.channel_name(), origin.spacing, checkpoint ? origin.pnet_width : origin.width};
}

Description describe(const TrainingConfig& config, const LabelledData& data,
                     const InheritedConfig& inherited) {
  if (config.spacing && inherited.spacing && config.spacing != inherited.spacing)
    config.schema["plan.spacing"].reject(
        fmt::format("auto or {}, as for its P-Net", *inherited.spacing));
  Description description{data.dataset.channel_names, data.channel,
                          inherited.spacing.value_or(config.spacing.value_or(1)),
                          config.architecture.width, inherited.pnet_width};
  if (inherited.pnet_width && !data.began_in_format_1)
    config.check_channel(data.dataset.folder, description.channel_name(), inherited.channel);
  return description;
}

constexpr int kMaxBatch = 16;

Shape checked_input(const Shape& given, int channels) {
  if (given.empty()) return {1, channels, 144, 176, 144};  // a BraTS brain, cropped
  if (given.size() != 5 || std::ranges::min(given) < 1 || std::ranges::max(given) > 4096 ||
      given[0] > kMaxBatch || (given[1] != 1 && given[1] != channels) ||
      given[2] * given[3] * given[4] > kMaxVoxels) {
    refuse(
        "--shape must be batch (up to {}), channels ({}), and three sizes, as in 1,{},144,176,144",
        kMaxBatch, channels, channels);
  }
  return {given[0], channels, given[2], given[3], given[4]};
}

// Returns a noise image whose label is a box in the middle.
Sample random_sample(const Index3& size, uint64_t seed, int index) {
  kernels::Random random(seed, 0, index, kernels::Use::synthetic_data);
  Sample sample{size, std::vector<float>(volume(size)), std::vector<int16_t>(volume(size))};
  for (int64_t i = 0; i < volume(size); ++i) {
    const Index3 at = unflatten(i, size);
    const auto central = [&](int a) { return std::abs(2 * at[a] + 1 - size[a]) < size[a] / 2; };
    sample.labels[i] = int16_t(central(0) && central(1) && central(2));
    sample.image[i] = 1 + random.uniform();
  }
  return sample;
}

// Unlike training, the benchmark runs the whole batch in one program, since its volumes have one
// size.
std::unique_ptr<Module> benchmark_module(Trainer& trainer, const TrainingConfig& config,
                                         const Description& description, const Index3& size) {
  auto module = std::make_unique<Networks>(trainer, config, description);
  Cascade& cascade = module->cascade;
  const uint64_t seed = config.trainer.seed;
  Graph& graph = trainer.step_graph;
  Value sum;
  for (int index = 0; index < trainer.shard.count; ++index) {
    const StoredCase stored(std::to_string(index), random_sample(size, seed, index),
                            *trainer.runtime.device);
    trainer.input_bytes += stored.image.type().bytes() + stored.labels.type().bytes();
    const Value labels = graph.read(stored.labels);
    const Value key = sample_key(seed, stored, graph.read(trainer.optimizer.step_counter()));
    const NetworkInput input =
        cascade.input(graph.read(stored.image), simulated_clicks(config.clicks, labels, key));
    const Value loss = cross_entropy_loss(cascade.logits(input.channels, key), labels);
    sum = sum ? emit(ops::Add{}, sum, loss) : loss;
  }
  trainer.optimizer.minimise(
      emit(ops::Scale{1 / float(trainer.plan.batch)}, emit(ops::AllReduce{}, sum)));
  trainer.step = Program::untuned({graph}, trainer.runtime).front();
  if (cascade.refines()) {
    cascade.pnet_store().initialise(seed);
    trainer.input_bytes += cascade.pnet_store().bytes();
  }
  return module;
}

}  // namespace

RunPlan plan_run(const TrainingConfig& config, const RunContext& context) {
  std::shared_ptr<const ModelFile> pnet;
  if (config.is_rnet && !context.runtime && config.pnet_model.empty()) {
    note("only the data is checked. Pass --pnet to check the P-Net too");
  } else if (config.is_rnet && !context.checkpoint) {
    pnet = std::make_shared<const ModelFile>(find_pnet(config, context));
  }
  const InheritedConfig inherited = inherited_from(context.checkpoint, pnet.get());
  LabelledData labelled(config, context.data, inherited.channel);
  labelled.began_in_format_1 = context.began_in_format_1();
  Description description = describe(config, labelled, inherited);
  TrainingConfig fitted = config;
  if (const std::vector<std::string> sided = sided_classes(labelled.dataset.scheme);
      !sided.empty() && !labelled.began_in_format_1 && config.augmentation.mirror_probability > 0) {
    note("scans are not mirrored from left to right, since these classes have a side: {}",
         short_list(sided));
    fitted.augmentation.mirror_axes &= ~1U;  // the network's first axis runs from left to right
  }

  std::optional<VolumeMemoryCheck> memory;
  if (context.runtime) memory.emplace(description.width, *context.runtime);
  const auto data = std::make_shared<const TrainingData>(
      std::move(labelled), config, context, description.spacing, [&](const Index3& size) {
        if (memory) memory->check(size);
      });
  const auto voxels_of = [](const PreparedCase& one) { return volume(one.grid.size()); };
  const PreparedCase& largest = *std::ranges::max_element(data->cases, {}, voxels_of);
  size_t bytes = 0;
  for (const PreparedCase& one : data->cases)
    bytes += voxels_of(one) * (sizeof(float) + sizeof(int16_t));

  const int batch =
      std::min(context.stored_batch().value_or(config.batch_per_device * context.ranks()),
               data->training_cases);
  if (batch < context.ranks())
    note("a batch has {} volume{}, so not all {} ranks train", batch, batch == 1 ? "" : "s",
         context.ranks());
  RunPlan plan(config.trainer, batch, ceil_div(data->training_cases, batch));
  plan.micro_batches = ceil_div(batch, context.ranks());
  plan.description = description.to_json();
  plan.summary = {{"cases", data->data.dataset.cases.size()},
                  {"training_cases", data->training_cases},
                  {"steps", plan.steps},
                  {"data_bytes", bytes},
                  {"largest_volume", largest.grid.size()}};
  plan.summary.update(plan.description);
  plan.summary["held_out"] = data->split.validation;
  plan.overview = fmt::format(
      "cases: {} to train on, {} held out; channel {}; whole volumes of up to {} at {:.3g} mm",
      data->training_cases, data->split.validation.size(), description.channel_name(),
      fmt::join(largest.grid.size(), "x"), description.spacing);
  plan.data_digest = data->digest;
  plan.cases = data->ids;
  if (pnet) plan.stages = {Provenance::of(*pnet)};
  plan.best_metric = "validation_loss";
  const std::string subject = fmt::format("{}, beside up to {} of data",
                                          data->data.image_of(data->files_of(largest)).string(),
                                          format_bytes(double(bytes)));
  plan.make_module = [=, size = largest.grid.size(), run = context.run](Trainer& trainer) {
    return with_context(subject, [&] {
      return memory->fit(size, [&] {
        return std::make_unique<Training>(trainer, data, fitted, description, pnet.get(), run);
      });
    });
  };
  return plan;
}

RunPlan plan_benchmark(const Settings& recipe, const BenchmarkShape& shape,
                       const Runtime& runtime) {
  TrainingConfig config(recipe);
  config.architecture.classes = shape.classes.value_or(2);
  const int width = config.architecture.width;
  const Shape input =
      checked_input(shape.input, config.is_rnet ? kRefinementInputs : kProposalInputs);
  const Index3 size{int(input[2]), int(input[3]), int(input[4])};
  with_context("--shape", [&] { VolumeMemoryCheck(width, runtime).check(size); });
  const Description description{
      {"MRI"}, 0, 1, width, config.is_rnet ? std::optional(width) : std::nullopt};
  RunPlan plan = RunPlan::for_benchmark(config.trainer, int(input[0]) * runtime.group.size());
  plan.description = description.to_json();
  plan.summary = {{"shape", input},
                  {"classes", config.architecture.classes},
                  {"width", width},
                  {"dropout", config.architecture.dropout}};
  plan.make_module = [=](Trainer& trainer) {
    return benchmark_module(trainer, config, description, size);
  };
  return plan;
}

}  // namespace ingot::deepigeos
