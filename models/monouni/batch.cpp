#include "models/monouni/batch.h"

#include "engine/ops/detection/frames.h"

namespace ingot::monouni {

Batch make_batch(Value shots, Value objects, Value bytes, const TrainingOptions& options,
                 DType dtype) {
  const Architecture& architecture = options.description.architecture;
  const kernels::TargetRule rule = options.target_rule(shots.type().samples());
  const Value image =
      emit(ops::WarpFrames{dtype, architecture.height, architecture.width}, shots, bytes);
  const Value targets = emit(ops::PlaceObjects{rule}, shots, objects);
  return {image,
          emit(ops::ExtraResult{ops::views_type(rule.grid.samples)}, image),
          emit(ops::ExtraResult{ops::slots_type(rule.grid.samples, rule.grid.slots)}, targets),
          targets,
          emit(ops::DepthTargets{rule}, targets, shots, objects, bytes),
          emit(ops::PeakTargets{rule.grid, options.description.classes.count()}, targets)};
}

StoredBatch allocate_batch(int samples, const TrainingOptions& options, const Runtime& runtime) {
  Graph graph;  // only for the types
  const Value any = graph.read(Variable({DType::u8, {1}}));
  const Batch batch =
      make_batch(graph.read(Variable(ops::shots_type(samples))), any, any, options, runtime.dtype);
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
