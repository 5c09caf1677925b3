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

// Returns how far, on average, the landmarks of shifted crops lie from the face's own.
double mean_drift(const FoundFace& face, std::span<const FoundFace> shifted) {
  constexpr float kInner = 0.48F;  // of the side, from the centre: just inside the crop's edge
  const Points& points = face.landmarks.points;
  double drift = 0;
  int count = 0;
  for (const auto& [square, landmarks, unset] : shifted) {
    for (size_t i = 0; i < points.size(); ++i) {
      const auto [x, y] = points[i];
      // The network cannot find a landmark that the shift has taken out of the crop.
      if (std::max(std::abs(x - square.centre.x), std::abs(y - square.centre.y)) >
          kInner * square.side)
        continue;
      drift += std::hypot(landmarks.points[i].x - x, landmarks.points[i].y - y);
      ++count;
    }
  }
  return drift / count;
}

}  // namespace

Starts Starts::in_whole(const PictureView& photo) {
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
                         Runtime& runtime, const std::function<void()>& load_weights)
    : crops_(*runtime.device, ops::crops_type(batch, description.architecture.size)),
      program_(graph_of(description, store, runtime, load_weights), runtime) {}

Graph CropNetwork::graph_of(const Description& description, ParameterStore& store,
                            const Runtime& runtime, const std::function<void()>& load_weights) {
  Graph graph;
  Value last;
  star::network(Scope(graph, store), emit(ops::ColourFaces{runtime.dtype}, graph.read(crops_)),
                description.architecture, description.scheme, nullptr,
                [&](int /*stack*/, const StackOutputs& outputs) { last = outputs.moments; });
  moments_ = graph.output(last);
  if (!store.allocated()) store.allocate(*runtime.device);
  if (!load_weights) return graph;
  load_weights();
  return fold_batch_norms(graph, store);
}

std::vector<Landmarks> CropNetwork::locate(std::span<const Picture* const> crops) const {
  const int64_t count = moments_.type().channels();
  std::vector<Landmarks> found;
  while (!crops.empty()) {
    const size_t taken = std::min(crops.size(), batch());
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
      store_(std::make_shared<ParameterStore>(runtime.dtype)),
      network_(description_, *store_, batch, runtime,
               [&] {
                 with_model_context(model, [&] { store_->load(without_buffers(model.weights)); });
               }),
      pool_(std::make_unique<cpu::ThreadPool>(1)) {}

Predictor::Predictor(const Predictor& single, int batch, int threads, Runtime& runtime)
    : description_(single.description_),
      store_(single.store_),
      network_(description_, *store_, batch, runtime, /*load_weights=*/[] {}),
      remainder_network_(&single.network_),
      pool_(std::make_unique<cpu::ThreadPool>(threads)) {}

void Predictor::locate_in_squares(std::span<const Candidate> candidates,
                                  const ProgressCallback& on_progress) const {
  const int size = description_.architecture.size;
  for (size_t done = 0; done < candidates.size();) {
    if (on_progress) on_progress(double(done) / double(candidates.size()));
    const size_t left = candidates.size() - done;
    const CropNetwork& network = 2 * left > network_.batch() ? network_ : *remainder_network_;
    const auto batch = candidates.subspan(done, std::min(left, network.batch()));
    std::vector<Picture> crops(batch.size());
    std::vector<const Picture*> inputs(batch.size());
    pool_->for_each(std::ssize(batch), [&](int64_t i) {
      inputs[i] = &(crops[i] = crop_of(batch[i].search->photo, batch[i].face->square, size));
    });
    const std::vector<Landmarks> found = network.locate(inputs);
    for (size_t i = 0; i < batch.size(); ++i)
      batch[i].face->landmarks = in_photograph(found[i], batch[i].face->square, size);
    done += batch.size();
  }
}

std::vector<FoundFace> Predictor::find(std::span<const Search> searches,
                                       std::optional<int> refinements,
                                       const ProgressCallback& on_progress) const {
  const auto rounds_of = [&](const Search& search) {
    return refinements.value_or(search.starts.as_in_training ? 0 : kUsualRefinements);
  };
  std::vector<std::vector<FoundFace>> results(searches.size());
  std::vector<Candidate> refining;
  for (size_t i = 0; const Search& search : searches) {
    std::vector<FoundFace>& own = results[i++];
    own.resize(rounds_of(search) == 0 ? 1 : search.starts.squares.size());
    for (size_t start = 0; start < own.size(); ++start) {
      own[start].square = search.starts.squares[start];
      refining.push_back({&search, &own[start]});
    }
  }
  const double passes = refinements.value_or(kUsualRefinements) + 1;
  for (int round = 0; !refining.empty(); ++round) {
    locate_in_squares(refining, part_of(on_progress, round / passes, (round + 1) / passes));
    for (const auto& [search, face] : std::exchange(refining, {})) {
      if (round == rounds_of(*search)) continue;
      Square next = description_.framing.around(face->landmarks.points);
      next.side *= kRegrowth;
      if (!(next.side > face->square.side / 3)) continue;  // the points collapsed: no face
      face->square = next;
      refining.push_back({search, face});
    }
  }
  std::vector<FoundFace> best;
  best.reserve(results.size());
  for (const std::vector<FoundFace>& own : results) {
    if (std::ranges::any_of(own,
                            [](const FoundFace& face) { return std::isnan(uncertainty(face)); }))
      refuse("the network gave NaN for a face. Its training diverged, or its file is damaged");
    best.push_back(*std::ranges::min_element(own, {}, uncertainty));
  }
  return best;
}

void Predictor::add_confidences(std::span<const Search> searches, std::span<FoundFace> faces,
                                const ProgressCallback& on_progress) const {
  constexpr float kShift = 0.1F;  // of the crop's side, which training's shifts also reach
  constexpr std::array<Point2, 3> kDirections{{{0, -1}, {0.866F, 0.5F}, {-0.866F, 0.5F}}};
  std::vector<std::array<FoundFace, kDirections.size()>> shifted(faces.size());
  std::vector<Candidate> all;
  for (size_t i = 0; i < faces.size(); ++i) {
    const auto& [centre, side] = faces[i].square;
    for (size_t d = 0; const auto& [x, y] : kDirections) {
      shifted[i].at(d).square = {{centre.x + kShift * side * x, centre.y + kShift * side * y},
                                 side};
      all.push_back({&searches[i], &shifted[i].at(d++)});
    }
  }
  locate_in_squares(all, on_progress);
  for (size_t i = 0; FoundFace& face : faces)
    face.confidence =
        float(std::fmax(1 - mean_drift(face, shifted[i++]) / (kShift * face.square.side), 0));
}

Landmarks in_photograph(Landmarks landmarks, const Square& square, int size) {
  landmarks.points = transformed(std::move(landmarks.points), to_crop(square, size).inverse());
  const float scale = square.side / float(size);
  for (Ellipse& ellipse : landmarks.ellipses)
    ellipse = {ellipse.major * scale, ellipse.minor * scale, ellipse.degrees};
  return landmarks;
}

}  // namespace ingot::star
