#include "models/star/predictor.h"

namespace ingot::star {
namespace {

// A photograph counts as a crop of a face that spans at least this fraction of its longer side.
constexpr float kMinShareOfCrop = 0.3F;

bool same_face(const Square& a, const Square& b) {
  return std::hypot(a.centre.x - b.centre.x, a.centre.y - b.centre.y) <
         0.3F * std::max(a.side, b.side);
}

class Session final : public LandmarkSession {
 public:
  Session(const ModelFile& model, const Config& config, Runtime& runtime)
      : config_(config),
        runtime_(runtime),
        single_(config, model, batch_for_one_face(runtime), runtime) {}

  Json read_settings() const override { return {{"refuses_turned", config_.reading.stored_frame}}; }
  int landmark_count() const override { return single_.predictor.description().scheme.count; }

  std::vector<std::vector<FoundFace>> find_faces(std::span<const FaceQuery> queries,
                                                 const ProgressCallback& on_progress) override {
    FaceFinder& finder = stages_for(queries).finder;
    if (!queries.front().detected) {
      std::vector<PictureView> photos;
      std::ranges::transform(queries, std::back_inserter(photos), &FaceQuery::photo);
      return finder.find_all(photos, on_progress);
    }
    std::vector<std::vector<FoundFace>> faces;
    faces.reserve(queries.size());
    for (const FoundFace& face : finder.find_at(searches_for(queries), on_progress))
      faces.push_back({face});
    return faces;
  }

  std::vector<Landmarks> find(std::span<const FaceQuery> queries,
                              const ProgressCallback& on_progress) override {
    std::vector<Landmarks> found;
    if (queries.front().detected) {
      std::ranges::transform(stages_for(queries).predictor.find(searches_for(queries),
                                                                config_.refinements, on_progress),
                             std::back_inserter(found), &FoundFace::landmarks);
      return found;
    }
    for (const std::vector<FoundFace>& faces : find_faces(queries, on_progress)) {
      with_context(queries[found.size()].name, [&] {
        if (faces.size() != 1)
          refuse("the photograph has {} faces. Give a box, or call ingot_find_faces", faces.size());
      });
      found.push_back(faces[0].landmarks);
    }
    return found;
  }

 private:
  struct Stages {
    explicit Stages(const Config& config, auto&&... arguments)
        : predictor(arguments...), finder(predictor, config) {}

    Predictor predictor;
    FaceFinder finder;
  };

  // The batched network is built on first use, since most programs never need its memory.
  Stages& stages_for(std::span<const FaceQuery> queries) {
    if (queries.size() == 1) return single_;
    if (batched_) return *batched_;
    const int stated = config_.device.options.threads;
    const int threads = stated > 0 ? stated : cpu::usable_cores();
    // On a CPU, a larger batch is no faster, and only delays the next chance to cancel.
    const bool is_cpu = runtime_.device->gpu_identity().empty();
    const int batch =
        is_cpu ? std::min(config_.prediction_batch, 4 * threads) : config_.prediction_batch;
    return batched_.emplace(config_, single_.predictor, batch, threads, runtime_);
  }

  static std::vector<Search> searches_for(std::span<const FaceQuery> queries) {
    std::vector<Search> searches;
    searches.reserve(queries.size());
    for (const FaceQuery& query : queries) {
      with_context(query.name, [&] {
        if (!lies_outside(query.detected.value(), query.photo)) return;
        refuse("the box lies outside the photograph of {}x{}. Give it in this photograph's pixels",
               query.photo.width, query.photo.height);
      });
      searches.push_back({query.photo, Starts::around_box(*query.detected)});
    }
    return searches;
  }

  Config config_;
  Runtime& runtime_;
  Stages single_;
  std::optional<Stages> batched_;
};

}  // namespace

FaceFinder::FaceFinder(const Predictor& predictor, const Config& config)
    : predictor_(predictor),
      refinements_(config.refinements),
      detects_(config.detects),
      min_confidence_(config.min_confidence) {}

std::vector<FoundFace> FaceFinder::find_at(std::span<const Search> searches,
                                           const ProgressCallback& on_progress) const {
  std::vector<FoundFace> faces =
      predictor_.find(searches, refinements_, part_of(on_progress, 0, 0.8));
  predictor_.add_confidences(searches, faces, part_of(on_progress, 0.8, 1));
  return faces;
}

// Custom landmarks may not be on human faces at all. With those, a nearly square photograph in
// which the detector finds nothing is treated as a crop.
bool FaceFinder::passes_for_a_crop(const PictureView& photo) const {
  const auto [shorter, longer] = std::minmax({photo.width, photo.height});
  return predictor_.description().scheme.name == "custom" && 4.0 * longer <= 5.0 * shorter;
}

std::vector<std::vector<Square>> FaceFinder::detect(std::span<const PictureView> photos,
                                                    const ProgressCallback& on_progress) {
  constexpr int kMaxThreads = 16;  // each holds an image pyramid
  const size_t threads = std::min(predictor_.pool().size(), kMaxThreads);
  std::vector<std::vector<Square>> boxes(photos.size());
  for (size_t first = 0; detects_ && first < photos.size(); first += threads) {
    if (on_progress) on_progress(double(first) / double(photos.size()));
    const size_t count = std::min(threads, photos.size() - first);
    while (detectors_.size() < count) detectors_.emplace_back();
    predictor_.pool().for_each(int64_t(count), [&](int64_t i) {
      boxes[first + i] = detectors_[i].detect(photos[first + i]);
    });
  }
  return boxes;
}

std::vector<std::vector<FoundFace>> FaceFinder::find_all(std::span<const PictureView> photos,
                                                         const ProgressCallback& on_progress) {
  struct Origin {
    size_t photo;
    bool is_guess;  // the face is kept only if it proves to be one, and a new one
  };
  const auto min_side = [&](size_t i) {
    return kMinShareOfCrop * float(std::max(photos[i].width, photos[i].height));
  };
  const std::vector<std::vector<Square>> boxes = detect(photos, part_of(on_progress, 0, 0.5));
  std::vector<Search> searches;
  std::vector<Origin> origins;
  for (size_t i = 0; i < photos.size(); ++i) {
    for (const Square& box : boxes[i]) {
      searches.push_back({photos[i], Starts::around_box(box)});
      origins.push_back({i, false});
    }
    // The detector misses profiles, tight crops and drawings, so also try the whole photograph and
    // let the network's confidence decide.
    if (std::ranges::any_of(boxes[i], [&](const Square& box) { return box.side >= min_side(i); }))
      continue;
    const bool is_crop = !detects_ || (boxes[i].empty() && passes_for_a_crop(photos[i]));
    searches.push_back({photos[i], Starts::in_whole(photos[i])});
    origins.push_back({i, !is_crop});
  }

  std::vector<std::vector<FoundFace>> faces(photos.size());
  for (size_t next = 0; const FoundFace& face : find_at(searches, part_of(on_progress, 0.5, 1))) {
    const auto [photo, is_guess] = origins[next++];
    const auto is_duplicate = [&](const FoundFace& other) {
      return same_face(other.square, face.square);
    };
    if (!is_guess || (face.confidence >= min_confidence_ && face.square.side >= min_side(photo) &&
                      std::ranges::none_of(faces[photo], is_duplicate)))
      faces[photo].push_back(face);
  }
  for (std::vector<FoundFace>& own : faces)
    std::ranges::stable_sort(own, {}, [](const FoundFace& face) { return face.square.centre.x; });
  return faces;
}

const PredictorSpec& predictor_spec() {
  static const PredictorSpec spec{{"star"}, schema_of<Config>, make_session<Session>};
  return spec;
}

}  // namespace ingot::star
