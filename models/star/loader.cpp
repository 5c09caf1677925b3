#include "engine/ops/landmarks/faces.h"
#include "models/star/training.h"

namespace ingot::star {
namespace {

Graph augmentation_graph(const Scheme& scheme, kernels::FaceParams params, const Variable& step,
                         const Variable& stored_faces, const Variable& landmarks,
                         const Variable& pixels, const Batch& batch) {
  Graph graph;
  const auto table = [&](const auto& values) { return graph.constant(HostTensor::of(values)); };
  Indices opposite = scheme.opposite;
  if (opposite.empty()) {
    params.augmentation.mirror = 0;
    opposite.resize(scheme.count);
  }
  const Value faces = graph.read(stored_faces);
  const Value draws = emit(ops::SampleFaces{params}, graph.read(step), faces);
  const Value crops = emit(ops::WarpFaces{params.size}, draws, faces, graph.read(pixels));
  graph.write(emit(ops::ColourFaces{batch.image.type().dtype}, crops, draws), batch.image);
  const Value points =
      emit(ops::PlaceLandmarks{params.size}, draws, graph.read(landmarks), table(opposite));
  graph.write(emit(ops::ExtraResult{points.type()}, points), batch.landmarks);
  if (batch.point_maps) graph.write(emit(ops::PointMaps{params.size}, points), batch.point_maps);
  if (batch.edge_maps) {
    Indices starts{0};
    Indices knots;
    for (const Indices& edge : scheme.edges) {
      knots.insert(knots.end(), edge.begin(), edge.end());
      starts.push_back(int(knots.size()));
    }
    graph.write(emit(ops::EdgeMaps{params.size}, points, table(starts), table(knots)),
                batch.edge_maps);
  }
  return graph;
}

}  // namespace

Batch::Batch(const Description& description, int samples, DType dtype,
             const std::function<Variable(const TensorType&)>& allocate) {
  const int size = description.architecture.size;
  const Scheme& scheme = description.scheme;
  image = allocate(TensorType::activation(dtype, samples, {1, size, size}, 3));
  landmarks = allocate(ops::landmarks_type(samples, scheme.count));
  if (!description.architecture.attention) return;
  point_maps = allocate(ops::maps_type(samples, size, scheme.count));
  if (!scheme.edges.empty())
    edge_maps = allocate(ops::maps_type(samples, size, int(scheme.edges.size())));
}

std::unique_ptr<DataLoader> make_loader(const FaceCrops& crops, const TrainingConfig& config,
                                        const Shard& shard, const Variable& step,
                                        const Batch& batch, Runtime& runtime) {
  const int faces = int(crops.training.size());
  const int steps = faces / shard.total;  // per epoch; a short last batch is dropped
  const auto face_at = [=, order = std::make_shared<EpochOrder>(faces, config.trainer.seed)](
                           int64_t number, int position) {
    return order->of(number / steps)[number % steps * shard.total + shard.first + position];
  };
  SampleSource source{"face",      {DType::u8}, {}, std::bind_front(&FaceCrops::read_into, &crops),
                      shard.count, face_at};
  for (const FaceCrop& crop : crops.training) source.elements.push_back(crop.bytes());
  auto loader =
      std::make_unique<DataLoader>(std::move(source), config.trainer.data_budget, runtime);

  const Scheme& scheme = crops.description.scheme;
  const Variable stored({DType::u8, {shard.count, sizeof(kernels::StoredFace)}});
  loader->feed(stored, [&, face_at, own = loader.get()](int64_t number, int position) {
    const int face = face_at(number, position);
    const auto& [picture, square, points, scale] = crops.training[face];
    return kernels::StoredFace{
        own->offset(face, position), picture.width, picture.height, square.centre, square.side,
        scheme.mirror_shift * scale};
  });
  const Variable landmarks({DType::u8, {shard.count, int64_t(scheme.count * sizeof(Point2))}});
  loader->feed_rows(landmarks, [&crops, face_at, shard](int64_t number) {
    Points all;
    for (int position = 0; position < shard.count; ++position)
      std::ranges::copy(crops.training[face_at(number, position)].points, std::back_inserter(all));
    return HostTensor::of(all);
  });
  const kernels::FaceParams params{config.trainer.seed, config.architecture.size, shard.first,
                                   config.augmentation};
  loader->augment(
      augmentation_graph(scheme, params, step, stored, landmarks, loader->field(), batch));
  return loader;
}

}  // namespace ingot::star
