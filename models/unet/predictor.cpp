#include "models/unet/predictor.h"

#include <bit>

#include "engine/ops/rearrange.h"
#include "engine/ops/variables.h"
#include "models/unet/network.h"
#include "models/unet/prediction_memory.h"

namespace ingot::unet {
namespace {

constexpr unsigned kMirrorings = 8;

}  // namespace

Description common_description(const std::vector<const Model*>& folds) {
  const auto described = [](const Model* model) {
    return blaming(*model, [&] { return Description::from_json(model->description); });
  };
  const Description first = described(folds.at(0));
  const Json wanted = first.to_json();
  for (const Model* fold : folds) {
    const Json own = described(fold).to_json();
    for (const auto& [key, value] : own.items()) {
      if (value == wanted[key] || key == "held_out" || key.starts_with("batch_")) continue;
      refuse(
          "{} and {} differ in their {}, so they are not folds of one model. Choose with --folds",
          folds[0]->source.string(), fold->source.string(), key);
    }
  }
  return first;
}

Predictor::Predictor(const std::vector<const Model*>& folds, const Settings& settings,
                     Runtime& runtime)
    : description_(common_description(folds)),
      options_(settings),
      mirroring_(settings, description_),
      postprocessing_(segmentation::largest_component_steps(settings, description_.scheme)),
      stores_(folds.size(), ParameterStore(runtime.dtype)),
      window_(ops::planes_type(1, int(description_.channel_names.size()), description_.plan.patch)),
      source_channels_({DType::i32, {kMirrorings, description_.scheme.targets.outputs()}}) {
  const Graph graph = window_graph(runtime.dtype);
  for (size_t i = 0; i < folds.size(); ++i) {
    stores_[i].allocate(*runtime.device);
    blaming(*folds[i], [&] { stores_[i].load(folds[i]->weights); });
  }
  program_ = std::make_unique<Program>(graph, runtime);
  host_bytes_ = stores_.size() * stores_[0].bytes();  // the models as they were read
  if (runtime.device->gpu_identity().empty()) {
    host_bytes_ += stores_.size() * stores_[0].bytes() + program_->arena_bytes() +
                   program_->workspace_bytes() + window_.type().bytes() + logits_.type().bytes();
  }
}

// The folds and their mirrored passes run one after another, so they need the memory of one.
Graph Predictor::window_graph(DType dtype) {
  const int outputs = description_.scheme.targets.outputs();
  const unsigned allowed = options_.mirror ? mirroring_.axes : 0;
  const float weight = 1 / float(stores_.size() << std::popcount(allowed));
  Graph graph;
  Value mean = emit_in(graph, ops::Zeros{ops::planes_type(1, outputs, description_.plan.patch)});
  for (ParameterStore& store : stores_) {
    for (unsigned axes = 0; axes < kMirrorings; ++axes) {
      if ((axes & ~allowed) != 0) continue;
      const Value image = emit(ops::Interleave{dtype, axes}, graph.read(window_));
      const Value logits =
          network(Scope(graph, store), image, description_.plan.stages, outputs).front();
      mean = emit(ops::AddMirrored{axes, weight}, mean, logits, graph.read(source_channels_));
    }
  }
  logits_ = graph.output(mean);
  return graph;
}

HostTensor Predictor::source_channels(int lateral_axis) const {
  std::vector<int32_t> table;
  for (unsigned axes = 0; axes < kMirrorings; ++axes) {
    for (int output = 0; output < description_.scheme.targets.outputs(); ++output) {
      table.push_back((axes >> lateral_axis & 1U) != 0 ? mirroring_.pairs.outputs[output] : output);
    }
  }
  return HostTensor::of(table, source_channels_.type().shape);
}

std::vector<uint16_t> Predictor::segment(const Volume& image,
                                         const ProbabilityPlanes* probabilities) const {
  const Preprocessing& plan = description_.plan.preprocessing;
  const Geometry& geometry = image.geometry();
  const Placement place{geometry.size, nonzero_box(image), plan};
  const segmentation::Resizing forward = resizing_for(place.box.size, geometry.spacing, plan);
  const segmentation::Resizing back{
      forward.to, forward.from,
      segmentation::coarse_axis(plan.spacing, plan.transposed(geometry.spacing))};
  const segmentation::WindowNetwork windows{
      description_.plan.patch, options_.window_step, description_.scheme.targets.outputs(),
      [&](const HostTensor& window) {
        window_.upload(window);
        program_->run();
      },
      [&](int output, std::span<float> logits) {
        logits_.download_at(output * std::ssize(logits), std::as_writable_bytes(logits));
      }};
  const int rows = PredictionMemory(description_, volume(geometry.size), forward.to, host_bytes_)
                       .rows_within(options_.budget);
  source_channels_.upload(source_channels(plan.network_axis(geometry.lateral_axis())));

  const HostTensor input = preprocess(image, place.box, {}, plan).image;
  std::vector<uint16_t> mask(volume(geometry.size));
  std::vector writers{mask_writer(mask, place, description_.scheme)};
  if (probabilities)
    writers.push_back(probability_writer(*probabilities, place, description_.scheme.targets));
  for_logit_rows(input, windows, back, rows,
                 [&](int slice, int row, std::span<const float> logits) {
                   for (const segmentation::RowWriter& write : writers) write(slice, row, logits);
                 });
  segmentation::keep_largest(mask, geometry.size, postprocessing_);
  return mask;
}

}  // namespace ingot::unet
