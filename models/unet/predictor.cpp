#include "models/unet/predictor.h"

#include <atomic>
#include <bit>

#include "io/console.h"
#include "kernels/cpu/cpu_device.h"
#include "models/segmentation/device_image.h"
#include "models/unet/network.h"

namespace ingot::unet {
namespace {

constexpr size_t kMaxUnreleasedBytes = size_t{64} << 20;

// Applies softmax in place along the first axis of [outputs, width].
void softmax(std::span<float> values, size_t width) {
  for (size_t w = 0; w < width; ++w) {
    float highest = -INFINITY;
    float sum = 0;
    for (size_t i = w; i < values.size(); i += width) highest = std::max(highest, values[i]);
    for (size_t i = w; i < values.size(); i += width)
      sum += values[i] = std::exp(values[i] - highest);
    for (size_t i = w; i < values.size(); i += width) values[i] /= sum;
  }
}

// Writes the softmax of the logits, or their sigmoids for regions. Outside the crop, the background
// has probability 1.
RowWriter probability_writer(const ProbabilityPlanes& planes, const Placement& place,
                             const Targets& targets) {
  if (!targets.regions) std::ranges::fill(planes.values.first(volume(planes.grid.size)), 1.F);
  planes.file.release();
  return [planes, place, &targets,
          unreleased = std::make_shared<std::atomic<size_t>>()](const LabelledRow& row) {
    std::vector<float> values(row.logits.begin(), row.logits.end());
    const int64_t width = std::ssize(values) / targets.outputs();
    if (targets.regions) {
      for (float& value : values) value = 1 / (1 + std::exp(-value));
    } else {
      softmax(values, width);
    }
    const int64_t stride = place.stride(2);
    for (int output = 0; output < targets.outputs(); ++output) {
      float* to =
          &planes.values[output * volume(planes.grid.size) + place.row_start(row.slice, row.row)];
      for (int64_t w = 0; w < width; ++w) to[w * stride] = values[output * width + w];
    }
    if (unreleased->fetch_add(row.logits.size_bytes()) < kMaxUnreleasedBytes) return;
    *unreleased = 0;
    planes.file.release();
  };
}

// A batch of kFillingVoxels saturates a large GPU even in the deepest stages. The last batch of a
// layer of windows may be partly empty, so a batch exceeds kCheapVoxels only to hold the mirror
// images of one window.
constexpr int64_t kFillingVoxels = int64_t{1} << 24;
constexpr int64_t kCheapVoxels = int64_t{1} << 21;
constexpr int64_t kMaxDefaultBatch = 16;

class Session final : public SegmentationSession {
 public:
  Session(const ModelFile& model, const Config& config, Runtime& runtime)
      : predictor_(model.folds(), config, runtime),
        options_(read_options(config, predictor_.description())) {
    if (config.save_probabilities)
      config.schema["prediction.save_probabilities"].reject(
          "false, since the library writes no results");
  }

  std::vector<int> channel_counts() const override { return {options_.channels}; }
  int highest_label() const override {
    const segmentation::LabelScheme& scheme = predictor_.description().scheme;
    return std::ranges::max(scheme.targets.regions ? scheme.painted_values
                                                   : segmentation::foreground_values(scheme));
  }
  LabelMap segment(Volume image, const ProgressCallback& on_progress) override {
    const segmentation::Case scan = case_in_memory(std::move(image), options_);
    return on_source_grid(
        with_context(kScanInMemory,
                     [&] { return predictor_.segment(scan.image, nullptr, on_progress); }),
        scan);
  }

 private:
  Predictor predictor_;
  segmentation::ReadOptions options_;
};

}  // namespace

RowWriter mask_writer(std::span<uint16_t> mask, const Placement& place,
                      const segmentation::LabelScheme& scheme) {
  const std::span<const int> values =
      scheme.targets.regions ? scheme.painted_values : scheme.values;
  return [mask, place, values](const LabelledRow& row) {
    int64_t at = place.row_start(row.slice, row.row);
    for (const int64_t stride = place.stride(2); const int16_t winner : row.winners) {
      if (winner == kernels::LabelRing::kUndefined) {
        refuse(
            "the network gave NaN for it. Either its values are unlike those in training, or "
            "training diverged");
      }
      mask[std::exchange(at, at + stride)] =
          winner == kernels::LabelRing::kNoRegion ? 0 : uint16_t(values[winner]);
    }
  };
}

segmentation::ReadOptions read_options(const Config& config, const Description& description) {
  const std::string orientation =
      segmentation::orientation_of(config.orientation, description.orientation);
  auto options = config.read_options(int(description.channel_names.size()),
                                     config.reorient ? orientation : "");
  if (options.channels == 1 && !config.ignore_channel_mismatch)
    options.channel_name = description.channel_names[0];
  return options;
}

Description common_description(const std::vector<const ModelFile*>& folds) {
  Description first = read_description<Description>(*folds.at(0));
  const Json wanted = first.to_json();
  for (const ModelFile* fold : folds) {
    const Json own = read_description<Description>(*fold).to_json();
    if (own["lateral_mirroring"] == false) first.lateral_mirroring = false;
    for (const auto& [key, value] : own.items()) {
      const bool may_differ = key == "lateral_mirroring" || key.starts_with("batch_");
      if (may_differ || value == wanted[key]) continue;
      refuse(
          InputError::Cause::model,
          "{} and {} differ in their {}, so they are not folds of one model. Choose with --folds",
          folds[0]->source.string(), fold->source.string(), key);
    }
  }
  return first;
}

Predictor::Predictor(const std::vector<const ModelFile*>& folds, const Config& config,
                     Runtime& runtime)
    : runtime_(runtime),
      description_(common_description(folds)),
      config_(config),
      mirroring_(config, description_),
      postprocessing_(
          segmentation::largest_component_steps(config.keep_largest, description_.scheme)),
      stores_(folds.size(), ParameterStore(runtime.dtype)),
      windows_(variables_for(config.window_batch ? *config.window_batch : default_batch(folds))) {
  if (segmentation::orientation_of(config.orientation, description_.orientation).empty())
    note("{}", segmentation::kTakenAsStored);
  // The folds run one at a time, so they share one arena.
  size_t program_bytes = 0;
  for (size_t i = 0; i < folds.size(); ++i) {
    const Graph graph = graph_of(stores_[i], windows_);
    stores_[i].allocate(*runtime.device);
    with_model_context(*folds[i], [&] { stores_[i].load(folds[i]->weights); });
    const auto program = std::make_shared<const Program>(graph, runtime);
    windows_.members.emplace_back([program] { program->run(); });
    program_bytes = program->arena_bytes() + program->workspace_bytes();
  }
  host_bytes_ = stores_.size() * stores_[0].bytes();  // the host's copies of the model files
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
int Predictor::default_batch(const std::vector<const ModelFile*>& folds) {
  if (runtime_.device->gpu_identity().empty()) return 1;
  const int64_t voxels = volume(description_.plan.patch);
  const int64_t mirrors = config_.mirror ? 1 << std::popcount(mirroring_.axes) : 1;
  int64_t wanted = std::max(std::min(mirrors, kFillingVoxels / voxels), kCheapVoxels / voxels);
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

std::vector<uint16_t> Predictor::segment(const Volume& image,
                                         const ProbabilityPlanes* probabilities,
                                         const ProgressCallback& on_progress) const {
  const Preprocessing& plan = description_.plan.preprocessing;
  const Geometry& geometry = image.geometry();
  const Placement place{{geometry, geometry}, nonzero_box(image), plan};
  const segmentation::Resizing forward = resizing_for(place.box.size, geometry.spacing, plan);
  const SlidingWindowParams params{
      .step = config_.window_step,
      .mirror_axes = config_.mirror ? mirroring_.axes : 0,
      .lateral_axis = plan.network_axis(geometry.lateral_axis()),
      .opposite = mirroring_.pairs.outputs,
      .taps = segmentation::linear_taps(
          {forward.to, forward.from,
           segmentation::coarse_axis(plan.spacing, plan.transposed(geometry.spacing))}),
      .regions = description_.scheme.targets.regions,
      .gives_logits = probabilities != nullptr,
      .strip_rows = PredictionMemory(description_, volume(geometry.size), forward.to, host_bytes_)
                        .rows_within(config_.host_budget, *runtime_.device)};

  // A GPU prepares the scan if it has room. That affects the last bits, so a deterministic run,
  // which must not depend on free memory, leaves it to the CPU.
  Device& device = *runtime_.device;
  const bool on_host = !device.gpu_identity().empty() &&
                       (config_.device.options.deterministic ||
                        segmentation::DeviceImage::peak_bytes(forward) > device.free_bytes() / 2);
  const HostTensor input =
      preprocess(image, place.box, {}, plan,
                 on_host ? cpu::open_device(config_.device.options).get() : &device)
          .image;
  std::vector<uint16_t> mask(volume(geometry.size));
  std::vector writers{mask_writer(mask, place, description_.scheme)};
  if (probabilities)
    writers.push_back(probability_writer(*probabilities,
                                         {{geometry, probabilities->grid}, place.box, plan},
                                         description_.scheme.targets));
  const auto write_all = [&](const LabelledRow& row) {
    for (const RowWriter& write : writers) write(row);
  };
  slide_windows(input, windows_, params, device, write_all, on_progress);
  segmentation::keep_largest(mask, geometry.size, postprocessing_);
  return mask;
}

const PredictorSpec& predictor_spec() {
  static const PredictorSpec spec{
      {"unet"}, schema_of<Config>, make_session<Session>, /*ensembles=*/true};
  return spec;
}

}  // namespace ingot::unet
