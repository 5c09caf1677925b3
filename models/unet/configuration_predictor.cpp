#include "models/unet/configuration_predictor.h"

#include <bit>

#include "kernels/cpu/cpu_device.h"
#include "models/segmentation/device_image.h"
#include "models/unet/cascade.h"
#include "models/unet/network.h"
#include "models/unet/prediction_memory.h"

namespace ingot::unet {
namespace {

// A batch of kFillingVoxels saturates a large GPU even in the deepest stages. The last batch of a
// layer of windows may be partly empty, so a batch exceeds kCheapVoxels only to hold the mirror
// images of one window.
constexpr int64_t kFillingVoxels = int64_t{1} << 24;
constexpr int64_t kCheapVoxels = int64_t{1} << 21;
constexpr int64_t kMaxDefaultBatch = 16;

// Returns null unless the folds are a cascade's.
std::unique_ptr<ConfigurationPredictor> lowres_predictor(const Folds& folds,
                                                         const Description& description,
                                                         const Config& config, Runtime& runtime) {
  if (!description.plan.cascade) return nullptr;
  const std::vector<ModelFile> carried = carried_lowres(folds);
  const Folds stages = addresses_of(carried);
  const Description first = common_description(stages);
  with_model_context(*folds[0], [&] { check_stages_fit(first, description); });
  return std::make_unique<ConfigurationPredictor>(stages, config_of_carried(carried[0], config),
                                                  runtime);
}

}  // namespace

Description common_description(const Folds& folds) {
  Description first = read_description<Description>(*folds.at(0));
  const Json wanted = first.to_json();
  for (const ModelFile* fold : folds) {
    const Json own = read_description<Description>(*fold).to_json();
    if (own["lateral_mirroring"] == false) first.lateral_mirroring = false;
    Json keys = own;
    keys.update(wanted);
    for (const auto& [key, unused] : keys.items()) {
      const bool may_differ = key == "lateral_mirroring" || key.starts_with("batch_");
      if (may_differ || own.value(key, Json()) == wanted.value(key, Json())) continue;
      refuse(InputError::Cause::model,
             "{} and {} differ in their {}, so they are not folds of one model. Choose with "
             "--folds, or make an ensemble with --with",
             folds[0]->source.string(), fold->source.string(), key);
    }
  }
  return first;
}

Mirroring mirroring_at_inference(const Config& config, const Description& description) {
  Mirroring mirroring(config, description);
  if (!config.mirror) mirroring.axes = 0;
  // A window's mirror image would need the first stage's classes exchanged too.
  if (!description.plan.cascade || std::ranges::is_sorted(mirroring.pairs.labels)) return mirroring;
  const std::string& orientation = description.orientation;
  mirroring.axes &=
      orientation.empty()
          ? 0
          : ~(1U << description.plan.preprocessing.network_axis(lateral_axis_of(orientation)));
  return mirroring;
}

ConfigurationPredictor::ConfigurationPredictor(const Folds& folds, const Config& config,
                                               Runtime& runtime)
    : runtime_(runtime),
      description_(common_description(folds)),
      config_(config),
      mirroring_(mirroring_at_inference(config, description_)),
      lowres_(lowres_predictor(folds, description_, config, runtime)),
      stores_(folds.size(), ParameterStore(runtime.dtype)),
      windows_(variables_for(config.window_batch ? *config.window_batch : default_batch(folds))) {
  // The folds run one at a time, so they share one arena.
  size_t program_bytes = 0;
  for (size_t i = 0; i < folds.size(); ++i) {
    const Graph graph = graph_of(stores_[i], windows_);
    stores_[i].allocate(*runtime.device);
    with_model_context(*folds[i], [&] {
      lowres_ ? stores_[i].load(own_weights(*folds[i])) : stores_[i].load(folds[i]->weights);
    });
    const auto program = std::make_shared<const Program>(graph, runtime);
    windows_.members.emplace_back([program] { program->run(); });
    program_bytes = program->arena_bytes() + program->workspace_bytes();
  }
  host_bytes_ = stores_.size() * stores_[0].bytes();  // the host's copies of the model files
  if (runtime.device->gpu_identity().empty()) {
    host_bytes_ += stores_.size() * stores_[0].bytes() + program_bytes +
                   windows_.input.type().bytes() + windows_.logits.type().bytes();
  }
  if (lowres_) host_bytes_ += lowres_->host_bytes();
}

WindowNetwork ConfigurationPredictor::variables_for(int batch) const {
  const auto with = [&](int channels) {
    return Variable(
        TensorType::activation(runtime_.dtype, batch, description_.plan.patch, channels));
  };
  return {with(description_.input_channels()), with(description_.scheme.targets.outputs()), {}};
}

Graph ConfigurationPredictor::graph_of(ParameterStore& store,
                                       const WindowNetwork& variables) const {
  Graph graph;
  graph.write(network(Scope(graph, store), graph.read(variables.input), description_.plan,
                      variables.logits.type().channels())
                  .front(),
              variables.logits);
  return graph;
}

// The CPU gains nothing from a batch. A GPU keeps half of its memory for the blended logits.
int ConfigurationPredictor::default_batch(const Folds& folds) {
  if (runtime_.device->gpu_identity().empty()) return 1;
  const int64_t voxels = volume(description_.plan.patch);
  const int64_t mirrors = 1 << std::popcount(mirroring_.axes);
  int64_t wanted = std::max(std::min(mirrors, kFillingVoxels / voxels), kCheapVoxels / voxels);
  if (description_.plan.preprocessing.planar)
    wanted = std::min(wanted, mirrors);         // a slice may be one window
  if (!config_.device.options.deterministic) {  // the batch size affects the last bits
    const WindowNetwork one = variables_for(1);
    const size_t bytes =
        plan_memory(optimise(graph_of(stores_[0], one), runtime_.passes, *runtime_.device), true)
            .arena_bytes +
        one.input.type().bytes() + one.logits.type().bytes();
    auto spare = int64_t(runtime_.device->free_bytes());
    for (const ModelFile* fold : folds) {  // float32 weights, and at most one more copy
      for (const auto& [name, tensor] : fold->weights) spare -= 2 * std::ssize(tensor.bytes());
    }
    wanted = std::min(wanted, spare / 2 / int64_t(bytes));
  }
  return int(std::bit_floor(size_t(std::clamp<int64_t>(wanted, 1, kMaxDefaultBatch))));
}

// A GPU prepares the scan if it has room. That affects the last bits, so a deterministic run, which
// must not depend on free memory, leaves it to the CPU.
HostTensor ConfigurationPredictor::network_input(const Volume& image, const Box& box,
                                                 std::span<const int16_t> previous_stage) const {
  const Preprocessing& plan = description_.plan.preprocessing;
  Device& device = *runtime_.device;
  const size_t bytes =
      segmentation::DeviceImage::peak_bytes(resizing_for(box.size, image.geometry().spacing, plan));
  const bool on_host = !device.gpu_identity().empty() &&
                       (config_.device.options.deterministic || bytes > device.free_bytes() / 2);
  Preprocessed prepared =
      preprocess(image, box, previous_stage, plan,
                 on_host ? cpu::open_device(config_.device.options).get() : &device,
                 segmentation::LabelVote::arg_max);
  if (previous_stage.empty()) return std::move(prepared.image);

  Shape shape = prepared.image.shape();
  ++shape[0];
  HostTensor both(DType::f32, shape);
  const auto last_channel =
      std::ranges::copy(prepared.image.values<float>(), both.values<float>().begin()).out;
  std::ranges::copy(prepared.labels.values<int16_t>(), last_channel);
  return both;
}

void ConfigurationPredictor::predict(const Volume& image, const Request& request) const {
  const Preprocessing& plan = description_.plan.preprocessing;
  const Geometry& geometry = image.geometry();
  const Placement place{{geometry, geometry}, nonzero_box(image), plan};
  const segmentation::Resizing back = resizing_back(place.box.size, geometry.spacing, plan);
  const size_t held = request.other_bytes + host_bytes_;
  const SlidingWindowParams params{
      .step = config_.window_step,
      .mirror_axes = mirroring_.axes,
      .lateral_axis = plan.network_axis(geometry.lateral_axis()),
      .opposite = mirroring_.pairs.outputs,
      .taps = segmentation::linear_taps(back),
      .regions = description_.scheme.targets.regions,
      .gives_logits = request.gives_logits,
      .one_hot_classes = description_.previous_classes(),
      .strip_rows = PredictionMemory(description_, volume(geometry.size), back.from, held)
                        .rows_within(config_.host_budget, *runtime_.device)};

  const double first_share = lowres_ ? 0.2 : 0;  // of the progress
  const HostTensor input =
      network_input(image, place.box,
                    lowres_ ? lowres_->labels(image, held - lowres_->host_bytes(),
                                              part_of(request.on_progress, 0, first_share))
                            : std::vector<int16_t>());
  slide_windows(input, windows_, params, *runtime_.device, request.writer_for(place),
                part_of(request.on_progress, first_share, 1));
}

std::vector<int16_t> ConfigurationPredictor::labels(const Volume& image, size_t other_bytes,
                                                    const ProgressCallback& on_progress) const {
  const segmentation::LabelScheme& scheme = description_.scheme;
  std::vector<uint16_t> mask;
  const auto writer_for = [&](const Placement& place) {
    mask.resize(volume(image.geometry().size));
    return mask_writer(mask, place, scheme);
  };
  predict(image, {writer_for, false, other_bytes, on_progress});
  return predicted_labels(mask, scheme);
}

}  // namespace ingot::unet
