#include "models/onnx/export.h"

#include "engine/ops/detection/objects.h"
#include "engine/ops/landmarks/heat_maps.h"
#include "engine/ops/layout/rearrange.h"
#include "engine/program.h"
#include "io/tensors/safetensors.h"
#include "kernels/core/random.h"
#include "kernels/cpu/cpu_device.h"
#include "models/onnx/translator.h"

namespace ingot {
namespace {

using Input = ExportedNetwork::Input;

// One fold's network as an engine graph, with its weights loaded.
struct EngineNetwork {
  EngineNetwork(const ExportedNetwork& network, const ModelFile& fold, Device& device)
      : planes(ops::planes_type(1, network.channels, network.size)),
        image(emit(ops::ToChannelsLast{DType::f32}, graph.read(planes))),
        result(network.build(Scope(graph, store), image)) {
    store.allocate(device);
    with_model_context(fold, [&] { store.load(fold.weights); });
  }

  Graph graph;
  ParameterStore store{DType::f32};
  Variable planes;
  Value image, result;
};

OnnxFile::Axes axes_of(const ExportedNetwork& network, int channels) {
  const auto [d, h, w] = network.size;
  if (network.input == Input::picture) return {"batch", channels, h, w};
  if (network.is_planar()) return {"batch", channels, "height", "width"};
  if (network.input == Input::volume) return {"batch", channels, d, h, w};
  return {"batch", channels, "depth", "height", "width"};
}

HostTensor channels_first(const HostTensor& logits, bool planar) {
  const Shape& shape = logits.shape();
  const int64_t voxels = shape[1] * shape[2] * shape[3];
  HostTensor planes(DType::f32, planar ? Shape{1, shape[4], shape[2], shape[3]}
                                       : Shape{1, shape[4], shape[1], shape[2], shape[3]});
  for (int64_t i = 0; float& value : planes.values<float>()) {
    value = logits.values<float>()[i % voxels * shape[4] + i / voxels];
    ++i;
  }
  return planes;
}

NamedTensors sample_of(const ExportedNetwork& network, std::deque<EngineNetwork>& folds,
                       Runtime& runtime) {
  const auto [d, h, w] = network.size;
  const bool picture = network.is_planar();
  HostTensor image(
      DType::f32, picture ? Shape{1, network.channels, h, w} : Shape{1, network.channels, d, h, w});
  kernels::Random random(0, 0, 0, kernels::Use::noise);
  for (float& value : image.values<float>()) value = random.uniform(-1, 1);

  HostTensor mean(DType::f32, folds[0].result.type().shape);
  const bool detects = made_by<ops::DecodeObjects>(folds[0].result) != nullptr;
  const auto input_of_result = [&](int index) {
    return detects ? folds[0].graph.output(folds[0].result.input(index)) : Variable();
  };
  const Variable views = input_of_result(4);
  const Variable heat = input_of_result(5);
  for (EngineNetwork& fold : folds) {
    const Variable result = fold.graph.output(fold.result);
    const Program program(fold.graph, runtime);
    fold.planes.upload_at(0, image.bytes());
    program.run();
    const HostTensor own = result.download();
    std::ranges::transform(
        mean.values<float>(), own.values<float>(), mean.values<float>().begin(),
        [&](float sum, float value) { return sum + value / float(folds.size()); });
  }
  NamedTensors sample;
  if (detects) {
    sample = {{"objects", mean},
              {"heatmap", channels_first(heat.download(), picture)},
              {"camera", exporting::camera_input(views.download())}};
  } else if (made_by<ops::MapMoments>(folds[0].result)) {
    sample = exporting::landmark_outputs(mean);
  } else {
    sample[network.output] = channels_first(mean, picture);
  }
  sample.merge(NamedTensors(network.further_inputs));
  sample["image"] = std::move(image);
  return sample;
}

}  // namespace

void write_onnx(const ExportedNetwork& network, const std::string& family, const fs::path& path,
                const fs::path& sample_path) {
  Runtime runtime{cpu::open_device()};
  OnnxFile file(network.part.empty() ? family : network.part, INGOT_VERSION,
                {{"family", family},
                 {"preprocessing", to_json_text(network.preprocessing)},
                 {"postprocessing", to_json_text(network.postprocessing)}});
  const OnnxFile::Name image = file.input("image", axes_of(network, network.channels));

  std::deque<EngineNetwork> folds;
  std::vector<OnnxFile::Name> logits;
  for (const ModelFile& fold : network.folds) {
    const EngineNetwork& engine = folds.emplace_back(network, fold, *runtime.device);
    const std::string prefix =
        network.folds.size() == 1 ? "" : fmt::format("folds.{}.", logits.size());
    exporting::Translator translator(file, {fold.weights, prefix, *runtime.device}, engine.image,
                                     image, network.is_planar());
    if (made_by<ops::MapMoments>(engine.result)) {
      add_landmark_outputs(translator, engine.result);
    } else if (made_by<ops::DecodeObjects>(engine.result)) {
      add_object_outputs(translator, engine.result);
    } else {
      logits.push_back(translator(engine.result));
    }
  }
  if (!logits.empty()) {
    file.output(network.output, logits.size() == 1 ? logits[0] : file.node("Mean", logits),
                axes_of(network, folds[0].result.type().channels()));
  }
  const NamedTensors sample =
      sample_path.empty() ? NamedTensors() : sample_of(network, folds, runtime);
  file.write(path);
  if (!sample.empty()) write_safetensors(sample_path, {sample, {}});
}

}  // namespace ingot
