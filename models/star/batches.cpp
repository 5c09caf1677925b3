#include "models/star/batches.h"

#include "engine/ops/landmarks/faces.h"

namespace ingot::star {

Batch::Batch(const Description& description, int samples, const Runtime& runtime) {
  Device& device = *runtime.device;
  const int size = description.architecture.size;
  const Scheme& scheme = description.scheme;
  image = Variable(device, TensorType::activation(runtime.dtype, samples, {1, size, size}, 3));
  landmarks = Variable(device, ops::landmarks_type(samples, scheme.count));
  if (!description.architecture.attention) return;
  point_maps = Variable(device, ops::maps_type(samples, size, scheme.count));
  if (!scheme.edges.empty())
    edge_maps = Variable(device, ops::maps_type(samples, size, int(scheme.edges.size())));
}

size_t Batch::bytes() const {
  size_t total = 0;
  for (const Variable& part : {image, landmarks, point_maps, edge_maps})
    total += part ? part.type().bytes() : 0;
  return total;
}

FaceStore::FaceStore(int64_t pixels, int64_t spare_pixels, const Scheme& scheme, Device& device)
    : scheme_(scheme),
      pixels_(device, {DType::u8, {pixels + spare_pixels, 3}}),
      own_bytes_(3 * pixels) {}

bool FaceStore::add(const Cutout& cutout) {
  faces_.push_back({filled_bytes_, cutout.picture.width, cutout.picture.height,
                    cutout.square.centre, cutout.square.side, scheme_.mirror_shift * cutout.scale});
  landmarks_.insert(landmarks_.end(), cutout.points.begin(), cutout.points.end());
  const auto bytes = std::as_bytes(std::span(cutout.picture.pixels));
  if (filled_bytes_ + std::ssize(bytes) > own_bytes_) return false;
  pixels_.upload_at(filled_bytes_, bytes);
  filled_bytes_ += std::ssize(bytes);
  return true;
}

void FaceStore::bring(const std::map<int, Picture>& absent) const {
  int64_t first_byte = own_bytes_;
  for (const auto& [face, picture] : absent) {
    const auto bytes = std::as_bytes(std::span(picture.pixels));
    pixels_.upload_at(first_byte, bytes);
    table_.upload_at(
        int64_t(face * sizeof(kernels::StoredFace) + offsetof(kernels::StoredFace, first_byte)),
        std::as_bytes(std::span(&first_byte, 1)));
    first_byte += std::ssize(bytes);
  }
}

Graph FaceStore::batch_graph(const kernels::FaceParams& params, const Variable& step,
                             const Variable& order, const Batch& batch) {
  Graph graph;
  const auto table = [&](const auto& values) { return graph.constant(HostTensor::of(values)); };
  kernels::FaceParams used = params;
  Indices opposite = scheme_.opposite;
  if (opposite.empty()) {
    used.augmentation.mirror = 0;
    opposite.resize(scheme_.count);
  }
  table_ = Variable::constant(HostTensor::of(faces_));
  const Value faces = graph.read(table_);
  const Value draws = emit(ops::SampleFaces{used, batch.image.type().samples()}, graph.read(step),
                           graph.read(order), faces);
  const Value crops = emit(ops::WarpFaces{params.size}, draws, faces, graph.read(pixels_));
  graph.write(emit(ops::ColourFaces{batch.image.type().dtype}, crops, draws), batch.image);

  const Value points =
      emit(ops::PlaceLandmarks{params.size}, draws, table(landmarks_), table(opposite));
  graph.write(emit(ops::ExtraResult{points.type()}, points), batch.landmarks);
  if (batch.point_maps) graph.write(emit(ops::PointMaps{params.size}, points), batch.point_maps);
  if (batch.edge_maps) {
    Indices starts{0};
    Indices knots;
    for (const Indices& edge : scheme_.edges) {
      knots.insert(knots.end(), edge.begin(), edge.end());
      starts.push_back(int(knots.size()));
    }
    graph.write(emit(ops::EdgeMaps{params.size}, points, table(starts), table(knots)),
                batch.edge_maps);
  }
  return graph;
}

}  // namespace ingot::star
