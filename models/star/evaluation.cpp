#include <atomic>
#include <cmath>
#include <numeric>

#include "io/console.h"
#include "models/star/dataset.h"
#include "models/star/family.h"

namespace ingot::star {
namespace {

constexpr size_t kPhotosAtOnce = 256;
constexpr size_t kWorstShown = 6;
constexpr int kShownSize = 224;

struct ScoredFace {
  const LabelledPhoto* photo;
  const Face* face;
  Square square;
  Points truth;
  Landmarks found = {};  // in the photograph's pixels
  double error = 0;
};

Photograph photograph_of(const LabelledPhoto& labelled) {
  return with_context(labelled.place, [&] { return read_photograph(labelled.file); });
}

// Reads and checks the photographs that have a wanted face, and identifies those faces.
std::vector<CaseId> read_ids(const Dataset& dataset,
                             const std::function<bool(const std::string&)>& wanted) {
  std::vector<std::vector<CaseId>> by_photo(dataset.photos.size());
  Progress progress("reading photograph", std::ssize(by_photo));
  const auto read = [&](int64_t i) {
    progress.advance();
    const LabelledPhoto& labelled = dataset.photos[i];
    if (!labelled.faces.empty() && std::ranges::none_of(labelled.faces, wanted, &Face::id)) return;
    const Photograph photo = photograph_of(labelled);
    const uint64_t digest = image_digest(photo.picture);
    const std::vector<Square> places = places_of(faces_on(photo, labelled, dataset), photo.picture);
    for (size_t face = 0; face < places.size(); ++face) {
      if (const std::string& name = labelled.faces[face].id; wanted(name))
        by_photo[i].push_back(face_id(name, digest, places[face]));
    }
  };
  std::vector<std::string> problems = dataset.problems;
  std::ranges::move(parallel_check(std::ssize(by_photo), read), std::back_inserter(problems));
  refuse_problems(dataset.source, problems);
  std::vector<CaseId> ids;
  for (std::vector<CaseId>& own : by_photo) std::ranges::move(own, std::back_inserter(ids));
  return ids;
}

// Finds each face from the square that `predict --faces` would start from.
std::vector<ScoredFace> score_all(const Dataset& dataset, const Predictor& predictor,
                                  int refinements) {
  const Description& description = predictor.description();
  const int size = description.architecture.size;
  std::vector<ScoredFace> scored;
  std::atomic<int64_t> reoriented = 0;
  Progress progress("scoring photograph", std::ssize(dataset.photos));
  for (std::span<const LabelledPhoto> left = dataset.photos; !left.empty();) {
    const auto photos = left.first(std::min(left.size(), kPhotosAtOnce));
    left = left.subspan(photos.size());
    std::vector<std::vector<std::pair<ScoredFace, Picture>>> cropped(photos.size());
    const auto crop_faces = [&](int64_t i) {
      const Photograph photo = photograph_of(photos[i]);
      reoriented += photo.orientation != 1;
      for (const Face& face : photos[i].faces) {
        const Square square = starts_of(face, photo, dataset.options, description).squares[0];
        const Points truth = on_photograph(face, photo, dataset.options, dataset.scheme).points;
        cropped[i].emplace_back(ScoredFace{&photos[i], &face, square, truth},
                                crop_of(photo.picture, square, size));
      }
    };
    refuse_problems(dataset.source, parallel_check(std::ssize(photos), crop_faces));

    std::vector<const Picture*> crops;
    for (const auto& faces : cropped) {
      for (const auto& [face, crop] : faces) {
        scored.push_back(face);
        crops.push_back(&crop);
      }
    }
    const auto faces = std::span(scored).last(crops.size());
    if (refinements == 0) {
      for (auto face = faces.begin(); const Landmarks& found : predictor.network().locate(crops)) {
        face->found = in_photograph(found, face->square, size);
        ++face;
      }
    } else {
      for (ScoredFace& face : faces) {
        const Photograph photo = photograph_of(*face.photo);
        const Search search{photo.picture, {{face.square}, true}};
        face.found = predictor.find({&search, 1}, refinements).front().landmarks;
      }
    }
    for (ScoredFace& face : faces)
      face.error = face_error(face.found.points, face.truth, dataset.scheme);
    progress.advance(std::ssize(photos));
  }
  note_reoriented_photos(reoriented, dataset.options);
  return scored;
}

Figure figure_of(const ScoredFace& face) {
  const Square view{face.square.centre, 1.3F * face.square.side};
  const kernels::Affine2 to_view = to_crop(view, kShownSize);
  Picture labelled = crop_of(read_photograph(face.photo->file).picture, view, kShownSize);
  Picture predicted = labelled;
  draw_points(labelled, transformed(face.truth, to_view), 1.5F, class_colour(2));
  Landmarks in_view = face.found;
  in_view.points = transformed(in_view.points, to_view);
  for (Ellipse& ellipse : in_view.ellipses)
    ellipse = {ellipse.major * to_view.xx, ellipse.minor * to_view.xx, ellipse.degrees};
  draw_landmarks(predicted, in_view, 1.5F);
  return {fmt::format("{}: NME {:.1f}%", face.face->id, 100 * face.error),
          {{"labelled", labelled}, {"predicted", predicted}}};
}

Curve error_curve(const Scores& scores, double threshold) {
  constexpr int kPoints = 200;
  Curve curve{"Share of the faces within an NME, in percent", {}, "NME"};
  for (int i = 0; i <= kPoints; ++i) {
    const double error = 2 * threshold * i / kPoints;
    curve.points.push_back({100 * error, scores.share_within(error)});
  }
  return curve;
}

}  // namespace

double face_error(const Points& found, const Points& truth, const Scheme& scheme) {
  double sum = 0;
  for (size_t i = 0; i < truth.size(); ++i)
    sum += std::hypot(double{found[i].x} - truth[i].x, double{found[i].y} - truth[i].y);
  const double error = sum / double(truth.size()) / scheme.distance(truth);
  return std::isnan(error) ? INFINITY : error;
}

Scores::Scores(std::vector<double> errors, double threshold)
    : sorted_(std::move(errors)), threshold_(threshold) {
  std::ranges::sort(sorted_);
}

double Scores::nme() const {
  return std::reduce(sorted_.begin(), sorted_.end()) / double(sorted_.size());
}

double Scores::share_within(double error) const {
  return double(std::ranges::upper_bound(sorted_, error) - sorted_.begin()) /
         double(sorted_.size());
}

double Scores::auc() const {
  const int64_t steps = 2 * std::llround(threshold_ / 2e-4);
  double sum = 0;
  for (int64_t i = 0; i <= steps; ++i) {
    const int weight = i == 0 || i == steps ? 1 : (i % 2 == 1 ? 4 : 2);
    sum += weight * share_within(threshold_ * double(i) / double(steps));
  }
  return sum / 3 / double(steps);
}

// Like upstream's evaluator, this by default runs the network once on each face's annotated square,
// and measures errors in the photograph's pixels.
Evaluation evaluate(const ModelFile& model, const Config& config, const EvaluationRequest& request,
                    Runtime* runtime) {
  const Scheme scheme = read_description<Description>(model).scheme.measured_as(config.schema);
  const bool by_run = request.split == Subset::validation || request.split == Subset::test;
  Dataset dataset(request.data, config, by_run ? "" : config.scored, &scheme);
  Selection selection =
      select_cases(std::bind_front(read_ids, std::cref(dataset)), std::array{Provenance::of(model)},
                   request.split, dataset.source, "face");
  if (!runtime) return {};
  dataset.keep([names = selection.names()](const Face& face) { return names.contains(face.id); });
  const int refinements = config.refinements.value_or(0);
  const Predictor predictor(
      model, refinements > 0 ? 1 : std::min(int(selection.cases.size()), config.prediction_batch),
      *runtime);
  std::vector<ScoredFace> faces = score_all(dataset, predictor, refinements);

  std::vector<double> errors;
  std::map<std::string, std::vector<double>> by_tag;
  Json cases = Json::array();
  for (const ScoredFace& face : faces) {
    errors.push_back(face.error);
    for (const std::string& tag : face.face->tags) by_tag[tag].push_back(face.error);
    cases.push_back({{"name", face.face->id}, {"nme", face.error}});
  }
  const Scores scores(errors, scheme.threshold);
  Evaluation result{scores.metrics(), {}, std::move(selection), mean_statistic(errors)};
  result.metrics.update(
      {{"threshold", scheme.threshold}, {"normalised_by", scheme.distance_text()}});
  const auto summary = [](const Scores& s) {
    return fmt::format("NME {:.2f}%, FR {:.2f}%, AUC {:.4f}", 100 * s.nme(), 100 * s.failure_rate(),
                       s.auc());
  };
  const std::vector<std::pair<std::string, std::string>> facts{
      {fmt::format("All faces ({})", faces.size()), summary(scores)},
      {"Measured", fmt::format("by {}, with a threshold of {:.3g}%", scheme.distance_text(),
                               100 * scheme.threshold)}};
  for (const auto& [tag, own] : by_tag) {
    const Scores subset(own, scheme.threshold);
    result.metrics["subsets"][tag] = subset.metrics();
    result.metrics["subsets"][tag]["faces"] = own.size();
    result.class_rows.emplace_back(Json{{"subset", tag}}).update(result.metrics["subsets"][tag]);
  }
  result.metrics["cases"] = cases;

  result.report.heading("Errors");
  result.report.facts(facts);
  result.report.charts({error_curve(scores, scheme.threshold)});
  result.report.heading("The worst faces");
  std::ranges::stable_sort(faces, std::greater<>(), &ScoredFace::error);
  std::vector<Figure> worst(std::min(faces.size(), kWorstShown));
  for (size_t i = 0; i < worst.size(); ++i) worst[i] = figure_of(faces[i]);
  result.report.figures(worst);
  return result;
}

}  // namespace ingot::star
