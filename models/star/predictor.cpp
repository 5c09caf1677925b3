#include "models/star/predictor.h"

#include <numbers>

#include "engine/ops/landmarks/faces.h"
#include "engine/passes/fold_batch_norms.h"

namespace ingot::star {
namespace {

Starts scaled(const Square& square, const StartScales& factors) {
  Starts starts;
  for (const float factor : factors)
    starts.squares.push_back({square.centre, factor * square.side});
  return starts;
}

// Converts one sample's heat map moments, laid out as [moment, landmark], to the crop's pixels.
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

// Sums the ellipses' axes as fractions of the square's side, so that squares of any size compare.
// Each empty heat map adds 1.
double uncertainty(const FoundFace& face) {
  double sum = face.landmarks.empty_maps;
  for (const Ellipse& ellipse : face.landmarks.ellipses)
    sum += (ellipse.major + ellipse.minor) / face.square.side;
  return sum;
}

}  // namespace

Starts Starts::in_whole(const Picture& photo) {
  return scaled({{float(photo.width - 1) / 2, float(photo.height - 1) / 2},
                 float(std::max(photo.width, photo.height))},
                kScalesOfPhotograph);
}

Starts Starts::around_box(const Square& detected) { return scaled(detected, kScalesOfBox); }

Starts Starts::around_few(const Points& points) {
  return scaled(square_around(points), {1, 1.6F, 2.4F});
}

int batch_for_one_face(const Runtime& runtime) {
  return runtime.device->gpu_identity().empty() ? 1 : int(StartScales().size());
}

CropNetwork::CropNetwork(const Description& description, ParameterStore& store, int batch,
                         Runtime& runtime, const ModelFile* trained)
    : crops_(*runtime.device, ops::crops_type(batch, description.architecture.size)),
      program_(graph_of(description, store, runtime, trained), runtime) {}

Graph CropNetwork::graph_of(const Description& description, ParameterStore& store,
                            const Runtime& runtime, const ModelFile* trained) {
  Graph graph;
  Value last;
  star::network(Scope(graph, store), emit(ops::ColourFaces{runtime.dtype}, graph.read(crops_)),
                description.architecture, description.scheme, nullptr,
                [&](int /*stack*/, const StackOutputs& outputs) { last = outputs.moments; });
  moments_ = graph.output(last);
  if (!store.allocated()) store.allocate(*runtime.device);
  if (!trained) return graph;
  with_model_context(*trained, [&] { store.load(without_buffers(trained->weights)); });
  return fold_batch_norms(graph, store);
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

Predictor::Predictor(const ModelFile& model, int batch, Runtime& runtime)
    : description_(read_description<Description>(model)),
      store_(runtime.dtype),
      network_(description_, store_, batch, runtime, &model) {}

void Predictor::locate_in_squares(const Picture& photo, std::span<FoundFace* const> faces) const {
  const int size = description_.architecture.size;
  std::vector<Picture> crops(faces.size());
  std::vector<const Picture*> batch(faces.size());
  for (size_t i = 0; i < faces.size(); ++i)
    batch[i] = &(crops[i] = crop_of(photo, faces[i]->square, size));
  const std::vector<Landmarks> found = network_.locate(batch);
  for (size_t i = 0; i < faces.size(); ++i)
    faces[i]->landmarks = in_photograph(found[i], faces[i]->square, size);
}

FoundFace Predictor::find(const Picture& photo, const Starts& starts,
                          std::optional<int> refinements,
                          const ProgressCallback& on_progress) const {
  const int rounds = refinements.value_or(starts.as_in_training ? 0 : kUsualRefinements);
  std::vector<FoundFace> results(rounds == 0 ? 1 : starts.squares.size());
  std::vector<FoundFace*> refining;
  for (size_t i = 0; i < results.size(); ++i) {
    results[i].square = starts.squares[i];
    refining.push_back(&results[i]);
  }
  locate_in_squares(photo, refining);
  for (int round = 1; round <= rounds; ++round) {
    if (on_progress) on_progress(double(round) / (rounds + 1));
    for (FoundFace* face : std::exchange(refining, {})) {
      Square next = description_.framing.around(face->landmarks.points);
      next.side *= kRegrowth;
      if (!(next.side > face->square.side / 3)) continue;  // the points collapsed: no face
      face->square = next;
      refining.push_back(face);
    }
    locate_in_squares(photo, refining);
  }
  if (std::ranges::any_of(results,
                          [](const FoundFace& face) { return std::isnan(uncertainty(face)); }))
    refuse("the network gave NaN for a face. Its training diverged, or its file is damaged");
  return *std::ranges::min_element(results, {}, uncertainty);
}

float Predictor::confidence(const Picture& photo, const FoundFace& face) const {
  constexpr float kShift = 0.1F;   // of the crop's side, which training's shifts also reach
  constexpr float kInner = 0.48F;  // of the side, from the centre: just inside the crop's edge
  constexpr std::array<Point2, 3> kDirections{{{0, -1}, {0.866F, 0.5F}, {-0.866F, 0.5F}}};
  const auto& [centre, side] = face.square;
  std::array<FoundFace, kDirections.size()> shifted;
  std::vector<FoundFace*> all;
  for (size_t i = 0; const auto& [x, y] : kDirections) {
    shifted.at(i).square = {{centre.x + kShift * side * x, centre.y + kShift * side * y}, side};
    all.push_back(&shifted.at(i++));
  }
  locate_in_squares(photo, all);
  const Points& points = face.landmarks.points;
  double drift = 0;
  int count = 0;
  for (const auto& [square, landmarks, unset] : shifted) {
    for (size_t i = 0; i < points.size(); ++i) {
      const auto [x, y] = points[i];
      // The network cannot find a landmark that the shift has taken out of the crop.
      if (std::max(std::abs(x - square.centre.x), std::abs(y - square.centre.y)) > kInner * side)
        continue;
      drift += std::hypot(landmarks.points[i].x - x, landmarks.points[i].y - y);
      ++count;
    }
  }
  return float(std::fmax(1 - drift / count / (kShift * side), 0));
}

Landmarks in_photograph(Landmarks landmarks, const Square& square, int size) {
  landmarks.points = transformed(std::move(landmarks.points), to_crop(square, size).inverse());
  const float scale = square.side / float(size);
  for (Ellipse& ellipse : landmarks.ellipses)
    ellipse = {ellipse.major * scale, ellipse.minor * scale, ellipse.degrees};
  return landmarks;
}

}  // namespace ingot::star
