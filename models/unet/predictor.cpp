#include "models/unet/predictor.h"

#include <bit>

#include "engine/ops/rearrange.h"
#include "engine/ops/variables.h"
#include "io/text.h"
#include "kernels/cpu/cpu_device.h"
#include "models/segmentation/sliding_window.h"
#include "models/unet/network.h"
#include "models/unet/preprocess.h"

namespace ingot::unet {
namespace {

constexpr unsigned kMirrorings = 8;

void check_host_memory(const Volume& image, const segmentation::Resizing& resizing, int outputs) {
  const double planes = double(volume(resizing.to)) * (image.channels + outputs + 2);
  const double bytes = (planes + 3.5 * double(volume(image.geometry().size))) * sizeof(float);
  if (const auto free = double(cpu::available_memory()); bytes > free) {
    refuse(
        "predicting it needs {} of host memory, and {} is free. Crop it, or use a larger machine",
        format_bytes(bytes), format_bytes(free));
  }
}

}  // namespace

Predictor::Predictor(const Model& model, const Settings& settings, Runtime& runtime)
    : description_(blaming(model, [&] { return Description::from_json(model.description); })),
      options_(settings),
      mirroring_(settings, description_),
      store_(runtime.dtype),
      window_(ops::planes_type(1, int(description_.channel_names.size()), description_.plan.patch)),
      source_channels_({DType::i32, {kMirrorings, description_.scheme.targets.outputs()}}) {
  const Graph graph = window_graph(runtime.dtype);
  store_.allocate(*runtime.device);
  blaming(model, [&] { store_.load(model.weights); });
  program_ = std::make_unique<Program>(graph, runtime);
}

// The mirrored passes run one after another, so they need the memory of one.
Graph Predictor::window_graph(DType dtype) {
  const int outputs = description_.scheme.targets.outputs();
  const unsigned allowed = options_.mirror ? mirroring_.axes : 0;
  const float weight = 1 / float(1U << std::popcount(allowed));
  Graph graph;
  Value mean = emit_in(graph, ops::Zeros{ops::planes_type(1, outputs, description_.plan.patch)});
  for (unsigned axes = 0; axes < kMirrorings; ++axes) {
    if ((axes & ~allowed) != 0) continue;
    const Value image = emit(ops::Interleave{dtype, axes}, graph.read(window_));
    const Value logits =
        network(Scope(graph, store_), image, description_.plan.stages, outputs).front();
    mean = emit(ops::AddMirrored{axes, weight}, mean, logits, graph.read(source_channels_));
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

std::vector<uint16_t> Predictor::segment(const Volume& image) const {
  const Plan& plan = description_.plan;
  const int outputs = description_.scheme.targets.outputs();
  const Box box = nonzero_box(image);
  check_host_memory(image, resizing_for(box.size, image.geometry().spacing, plan.preprocessing),
                    outputs);

  source_channels_.upload(
      source_channels(plan.preprocessing.network_axis(image.geometry().lateral_axis())));
  const auto run_window = [&](const HostTensor& window) {
    window_.upload(window);
    program_->run();
    return logits_.download();
  };
  const HostTensor logits =
      segmentation::blend_windows(preprocess(image, box, {}, plan.preprocessing).image, plan.patch,
                                  options_.window_step, outputs, run_window);
  return mask_from_logits(logits, image.geometry(), box, plan.preprocessing, description_.scheme);
}

}  // namespace ingot::unet
