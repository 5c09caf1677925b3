#include "models/star/predictor.h"

#include <numbers>

#include "engine/ops/faces.h"
#include "models/star/crop.h"

namespace ingot::star {
namespace {

// A landmark cannot be found outside the crop, so without this each round would shrink the square.
constexpr float kRegrowth = 1.05F;

// `moments` are one sample's, as the host holds them.
Landmarks landmarks_of(const float* moments, int64_t count, int size) {
  using kernels::MapMoment;
  const double half = size / 2.0;
  Landmarks found;
  for (const float* own = moments; own < moments + count; ++own) {
    const auto pixels = [&](int row) { return float((own[row * count] + 1) * half - 0.5); };
    const kernels::Covariance spread(own, count);
    found.points.push_back({pixels(MapMoment::kX), pixels(MapMoment::kY)});
    found.ellipses.push_back(
        {float(std::sqrt(std::abs(spread.variances[1])) * half),
         float(std::sqrt(std::abs(spread.variances[0])) * half),
         float(std::atan2(spread.sine, spread.cosine) * 180 / std::numbers::pi)});
    found.empty_maps += int(own[MapMoment::kMass] == 0);
  }
  return found;
}

// As a fraction of the square, so that squares of any size compare.
double doubt(const FoundFace& face) {
  double sum = face.landmarks.empty_maps;
  for (const Ellipse& ellipse : face.landmarks.ellipses)
    sum += (ellipse.major + ellipse.minor) / face.square.side;
  return sum;
}

}  // namespace

CropNetwork::CropNetwork(const Description& description, ParameterStore& store, int batch,
                         Runtime& runtime)
    : crops_(*runtime.device, ops::crops_type(batch, description.architecture.size)),
      program_(graph_of(description, store, runtime), runtime) {}

Graph CropNetwork::graph_of(const Description& description, ParameterStore& store,
                            const Runtime& runtime) {
  Graph graph;
  Value last;
  star::network(Scope(graph, store), emit(ops::ColourFaces{runtime.dtype}, graph.read(crops_)),
                description.architecture, description.scheme, nullptr,
                [&](int /*stack*/, const StackOutputs& outputs) { last = outputs.moments; });
  moments_ = graph.output(last);
  if (!store.allocated()) store.allocate(*runtime.device);
  return graph;
}

std::vector<Landmarks> CropNetwork::locate(std::span<const Picture* const> crops) const {
  const int64_t count = moments_.type().channels();
  std::vector<Landmarks> found;
  while (!crops.empty()) {
    const size_t taken = std::min<size_t>(crops.size(), crops_.type().samples());
    std::vector<Colour> pixels;
    for (const Picture* crop : crops.first(taken))
      pixels.insert(pixels.end(), crop->pixels.begin(), crop->pixels.end());
    crops_.upload_at(0, std::as_bytes(std::span(pixels)));
    program_.run();
    const HostTensor moments = moments_.download();
    for (size_t i = 0; i < taken; ++i)
      found.push_back(landmarks_of(&moments.values<float>()[i * kernels::MapMoment::kCount * count],
                                   count, crops[i]->width));
    crops = crops.subspan(taken);
  }
  return found;
}

Predictor::Predictor(const Model& model, int batch, Runtime& runtime)
    : description_(blaming(model, [&] { return Description::from_json(model.description); })),
      store_(runtime.dtype),
      network_(description_, store_, batch, runtime) {
  blaming(model, [&] { store_.load(without_buffers(model.weights)); });
}

FoundFace Predictor::look_at(const Picture& photo, const Square& square) const {
  const int size = description_.architecture.size;
  const Picture crop = crop_of(photo, square, size);
  return {square, in_photograph(network_.locate(std::array{&crop})[0], square, size)};
}

FoundFace Predictor::find(const Picture& photo, std::span<const Square> starts,
                          int refinements) const {
  std::vector<FoundFace> results;
  for (const Square& start : starts) {
    FoundFace& face = results.emplace_back(look_at(photo, start));
    for (int round = 0; round < refinements; ++round) {
      Square next = description_.framing.around(face.landmarks.points);
      next.side *= kRegrowth;
      if (!(next.side > face.square.side / 3)) break;  // it has found no face to close in on
      face = look_at(photo, next);
    }
  }
  return *std::ranges::min_element(results, {}, doubt);
}

Landmarks in_photograph(Landmarks landmarks, const Square& square, int size) {
  landmarks.points = moved(std::move(landmarks.points), to_crop(square, size).inverse());
  const float scale = square.side / float(size);
  for (Ellipse& ellipse : landmarks.ellipses)
    ellipse = {ellipse.major * scale, ellipse.minor * scale, ellipse.degrees};
  return landmarks;
}

}  // namespace ingot::star
