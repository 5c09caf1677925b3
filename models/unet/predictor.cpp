#include "models/unet/predictor.h"

#include <bit>

#include "models/device_settings.h"
#include "models/unet/network.h"
#include "models/unet/prediction_memory.h"

namespace ingot::unet {
namespace {

// A batch of this many voxels fills a large GPU even in the deepest stages. A layer of windows may
// end in a part-empty batch, so only the mirror images of one window go past the smaller figure.
constexpr int64_t kFillingVoxels = int64_t{1} << 24;
constexpr int64_t kCheapVoxels = int64_t{1} << 21;
constexpr int64_t kLargestUsualBatch = 16;

int resampling_threads(const Settings& settings) {
  const int allowed = DeviceSettings(settings).options.threads;
  return allowed > 0 ? allowed : segmentation::case_threads();
}

}  // namespace

segmentation::ReadOptions read_options(const Settings& settings, const Description& description) {
  const std::string orientation = segmentation::orientation_of(settings, description.orientation);
  auto rules = segmentation::ReadOptions::from(settings, int(description.channel_names.size()),
                                               settings.flag("data.reorient") ? orientation : "");
  if (rules.channels == 1 && !settings.flag("data.ignore_channel_mismatch"))
    rules.channel_name = description.channel_names[0];
  return rules;
}

Description common_description(const std::vector<const ModelFile*>& folds) {
  Description first = read_description<Description>(*folds.at(0));
  const Json wanted = first.to_json();
  for (const ModelFile* fold : folds) {
    const Json own = read_description<Description>(*fold).to_json();
    if (own["lateral_mirroring"] == false) first.lateral_mirroring = false;
    for (const auto& [key, value] : own.items()) {
      const bool may_differ =
          key == "held_out" || key == "lateral_mirroring" || key.starts_with("batch_");
      if (may_differ || value == wanted[key]) continue;
      refuse(
          InputError::Cause::model,
          "{} and {} differ in their {}, so they are not folds of one model. Choose with --folds",
          folds[0]->source.string(), fold->source.string(), key);
    }
  }
  return first;
}

Predictor::Predictor(const std::vector<const ModelFile*>& folds, const Settings& settings,
                     Runtime& runtime)
    : runtime_(runtime),
      description_(common_description(folds)),
      options_(settings),
      mirroring_(settings, description_),
      postprocessing_(segmentation::largest_component_steps(settings, description_.scheme)),
      threads_(resampling_threads(settings)),
      stores_(folds.size(), ParameterStore(runtime.dtype)),
      windows_(variables_for(options_.batch
                                 ? *options_.batch
                                 : usual_batch(folds, settings.flag("run.deterministic")))) {
  if (segmentation::orientation_of(settings, description_.orientation).empty())
    note("{}", segmentation::kTakenAsStored);
  // The folds take turns in one arena.
  size_t program_bytes = 0;
  for (size_t i = 0; i < folds.size(); ++i) {
    const Graph graph = graph_of(stores_[i], windows_);
    stores_[i].allocate(*runtime.device);
    with_model_context(*folds[i], [&] { stores_[i].load(folds[i]->weights); });
    const auto program = std::make_shared<const Program>(graph, runtime);
    windows_.members.emplace_back([program] { program->run(); });
    program_bytes = program->arena_bytes() + program->workspace_bytes();
  }
  host_bytes_ = stores_.size() * stores_[0].bytes();  // the models as they were read
  if (runtime.device->gpu_identity().empty()) {
    host_bytes_ += stores_.size() * stores_[0].bytes() + program_bytes +
                   windows_.input.type().bytes() + windows_.logits.type().bytes();
  }
}

WindowNetwork Predictor::variables_for(int batch) const {
  const auto with = [&](int channels) {
    return Variable(
        TensorType::activation(runtime_.dtype, batch, description_.plan.patch, channels));
  };
  return {with(int(description_.channel_names.size())),
          with(description_.scheme.targets.outputs()),
          {}};
}

Graph Predictor::graph_of(ParameterStore& store, const WindowNetwork& variables) const {
  Graph graph;
  graph.write(network(Scope(graph, store), graph.read(variables.input), description_.plan.stages,
                      variables.logits.type().channels())
                  .front(),
              variables.logits);
  return graph;
}

// The CPU gains nothing from a batch. A GPU keeps half of its memory for the blended logits.
int Predictor::usual_batch(const std::vector<const ModelFile*>& folds, bool deterministic) {
  if (runtime_.device->gpu_identity().empty()) return 1;
  const int64_t voxels = volume(description_.plan.patch);
  const int64_t mirrors = options_.mirror ? 1 << std::popcount(mirroring_.axes) : 1;
  int64_t wanted = std::max(std::min(mirrors, kFillingVoxels / voxels), kCheapVoxels / voxels);
  if (!deterministic) {  // the batch decides the plans, and so the last bits
    const WindowNetwork one = variables_for(1);
    const size_t bytes =
        plan_memory(optimise(graph_of(stores_[0], one), runtime_.passes, *runtime_.device), true)
            .arena_bytes +
        one.input.type().bytes() + one.logits.type().bytes();
    auto spare = int64_t(runtime_.device->free_bytes());
    for (const ModelFile* fold : folds) {  // each is held in float32, and at most once more
      for (const auto& [name, tensor] : fold->weights) spare -= 2 * std::ssize(tensor.bytes());
    }
    wanted = std::min(wanted, spare / 2 / int64_t(bytes));
  }
  return int(std::bit_floor(size_t(std::clamp<int64_t>(wanted, 1, kLargestUsualBatch))));
}

std::vector<uint16_t> Predictor::segment(const Volume& image,
                                         const ProbabilityPlanes* probabilities,
                                         const ProgressCallback& on_progress) const {
  const Preprocessing& plan = description_.plan.preprocessing;
  const Geometry& geometry = image.geometry();
  const Placement place{{geometry, geometry}, nonzero_box(image), plan};
  const segmentation::Resizing forward = resizing_for(place.box.size, geometry.spacing, plan);
  const SlidingWindowParams params{
      .step = options_.window_step,
      .mirror_axes = options_.mirror ? mirroring_.axes : 0,
      .lateral_axis = plan.network_axis(geometry.lateral_axis()),
      .opposite = mirroring_.pairs.outputs,
      .taps = segmentation::linear_taps(
          {forward.to, forward.from,
           segmentation::coarse_axis(plan.spacing, plan.transposed(geometry.spacing))}),
      .regions = description_.scheme.targets.regions,
      .gives_logits = probabilities != nullptr,
      .strip_rows = PredictionMemory(description_, volume(geometry.size), forward.to, host_bytes_)
                        .rows_within(options_.budget, *runtime_.device)};

  const HostTensor input = preprocess(image, place.box, {}, plan, threads_).image;
  std::vector<uint16_t> mask(volume(geometry.size));
  std::vector writers{mask_writer(mask, place, description_.scheme)};
  if (probabilities)
    writers.push_back(probability_writer(*probabilities,
                                         {{geometry, probabilities->grid}, place.box, plan},
                                         description_.scheme.targets));
  const auto write_all = [&](const LabelledRow& row) {
    for (const RowWriter& write : writers) write(row);
  };
  slide_windows(input, windows_, params, *runtime_.device, write_all, on_progress);
  segmentation::keep_largest(mask, geometry.size, postprocessing_);
  return mask;
}

}  // namespace ingot::unet
