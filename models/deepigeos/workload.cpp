#include "models/deepigeos/workload.h"

#include "engine/ops/augment/whole_volume.h"
#include "engine/ops/collectives.h"
#include "io/volume/volume.h"
#include "layers/segmentation_loss.h"
#include "models/deepigeos/room.h"
#include "models/deepigeos/trainer.h"
#include "models/optimizer_settings.h"

namespace ingot::deepigeos {
namespace {

constexpr int kLargestBatch = 16;

struct Parts {
  Parts(const Architecture& architecture, std::optional<int> pnet_width,
        const OptimizerOptions& update, Runtime& runtime)
      : cascade(architecture, pnet_width, runtime),
        optimizer(*runtime.device, cascade.store(), update) {}

  Cascade cascade;
  Optimizer optimizer;
  std::vector<Program> step;
};

Shape checked_input(const Shape& given, int channels) {
  if (given.empty()) return {1, channels, 144, 176, 144};  // a BraTS brain, cropped
  if (given.size() != 5 || std::ranges::min(given) < 1 || std::ranges::max(given) > 4096 ||
      given[0] > kLargestBatch || (given[1] != 1 && given[1] != channels) ||
      given[2] * given[3] * given[4] > kMaxVoxels) {
    refuse(
        "--shape must be batch (up to {}), channels ({}), and three sizes, as in 1,{},144,176,144",
        kLargestBatch, channels, channels);
  }
  return {given[0], channels, given[2], given[3], given[4]};
}

// Noise, with a box in its middle as the label.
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

}  // namespace

Workload random_workload(const Settings& settings, const WorkloadShape& shape, Runtime& runtime) {
  TrainingOptions options(settings);
  options.architecture.classes = shape.classes.value_or(2);
  const bool refines = is_rnet(settings);
  const Shape input = checked_input(shape.input, refines ? kRefinementInputs : kProposalInputs);
  const Index3 size{int(input[2]), int(input[3]), int(input[4])};
  with_context("--shape", [&] { Room(options.architecture.width, runtime).check(size); });
  const int width = options.architecture.width;
  const Description description{
      {"MRI"}, 0, 1, width, refines ? std::optional(width) : std::nullopt};
  const auto parts = std::make_shared<Parts>(
      options.architecture, description.pnet_width,
      optimizer_options(settings, options.length.total_steps(1000)), runtime);

  Graph graph;
  Value sum;
  size_t batch_bytes = 0;
  for (int index = 0; index < input[0]; ++index) {
    const StoredCase stored(std::to_string(index), random_sample(size, options.seed, index),
                            *runtime.device);
    batch_bytes += stored.image.type().bytes() + stored.labels.type().bytes();
    const Value labels = graph.read(stored.labels);
    const Value key = sample_key(options.seed, stored, graph.read(parts->optimizer.step_counter()));
    const NetworkInput channels = parts->cascade.input(
        graph.read(stored.image), simulated_clicks(options.clicks, labels, key));
    const Value loss = cross_entropy_loss(parts->cascade.logits(channels.channels, key), labels);
    sum = sum ? emit(ops::Add{}, sum, loss) : loss;
  }
  parts->optimizer.minimise(
      emit(ops::Scale{1 / float(input[0] * runtime.group.size())}, emit(ops::AllReduce{}, sum)));
  parts->step = Program::untuned({graph}, runtime);
  parts->cascade.initialise(options.seed);
  return {{parts, &parts->step.front()},
          &parts->optimizer,
          parts->cascade.bytes() + parts->optimizer.bytes() + batch_bytes,
          {{"shape", input},
           {"classes", options.architecture.classes},
           {"width", width},
           {"dropout", options.architecture.dropout}},
          [parts, description]() -> ModelFile {
            return {parts->cascade.save(), description.to_json()};
          }};
}

}  // namespace ingot::deepigeos
