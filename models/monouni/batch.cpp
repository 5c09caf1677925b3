#include "models/monouni/batch.h"

#include "engine/ops/detection/frames.h"

namespace ingot::monouni {

Batch make_batch(Value frame_samples, Value objects, Value bytes, const TrainingOptions& options,
                 DType dtype) {
  const Architecture& architecture = options.description.architecture;
  const kernels::TargetParams params = options.target_params(frame_samples.type().samples());
  const Value image =
      emit(ops::WarpFrames{dtype, architecture.height, architecture.width}, frame_samples, bytes);
  const Value targets = emit(ops::PlaceObjects{params}, frame_samples, objects);
  return {image,
          emit(ops::ExtraResult{ops::views_type(params.grid.samples)}, image),
          emit(ops::ExtraResult{ops::slots_type(params.grid.samples, params.grid.slots)}, targets),
          targets,
          emit(ops::DepthTargets{params}, targets, frame_samples, objects, bytes),
          emit(ops::HeatmapTargets{params.grid, options.description.classes.count()}, targets)};
}

StoredBatch allocate_batch(int samples, const TrainingOptions& options, const Runtime& runtime) {
  Graph graph;  // only for the types
  const Value any = graph.read(Variable({DType::u8, {1}}));
  const Batch batch = make_batch(graph.read(Variable(ops::frame_samples_type(samples))), any, any,
                                 options, runtime.dtype);
  const auto like = [&](Value part) { return Variable(*runtime.device, part.type()); };
  return std::apply([&](auto... parts) { return StoredBatch{like(parts)...}; }, batch.parts());
}

Batch read_batch(Graph& graph, const StoredBatch& stored) {
  return std::apply([&](const auto&... parts) { return Batch{graph.read(parts)...}; },
                    stored.parts());
}

void write_batch(const Batch& batch, const StoredBatch& stored) {
  const std::array variables = stored.parts();
  for (size_t i = 0; const Value& part : batch.parts()) part.graph->write(part, variables.at(i++));
}

Variable objects_variable(Device& device, size_t count) {
  return {device, ops::records_type<RoadObject>(DType::u8, {std::max<int64_t>(int64_t(count), 1)})};
}

}  // namespace ingot::monouni
