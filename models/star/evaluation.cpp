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
  Landmarks found = {};
  double error = 0;
};

Dataset scored_faces(const fs::path& data, Subset split, const ModelFile& model,
                     const Config& config) {
  const Description description = read_description<Description>(model);
  const Scheme scheme = description.scheme.measured_as(config.schema);
  Dataset dataset(data, config, split == Subset::all ? config.scored : "", &scheme);
  if (split == Subset::all) return dataset;
  ValidationFilter filter(description.validation, "face");
  dataset.keep([&](const Face& face) { return filter.keeps(face.id); });
  if (dataset.problems.empty()) filter.check_all_found(dataset.source);
  return dataset;
}

Photograph photograph_of(const LabelledPhoto& labelled) {
  return with_context(labelled.place, [&] { return read_photograph(labelled.file); });
}

std::vector<ScoredFace> score_all(Dataset& dataset, const Predictor& predictor) {
  const int size = predictor.description().architecture.size;
  std::vector<ScoredFace> scored;
  std::atomic<int64_t> reoriented = 0;
  Progress progress("scoring photograph", std::ssize(dataset.photos));
  for (std::span<const LabelledPhoto> left = dataset.photos; !left.empty();) {
    const auto photos = left.first(std::min(left.size(), kPhotosAtOnce));
    left = left.subspan(photos.size());
    std::vector<std::vector<std::pair<FaceRecord, Picture>>> cropped(photos.size());
    const auto crop_faces = [&](int64_t i) {
      const Photograph photo = photograph_of(photos[i]);
      reoriented += photo.orientation != 1;
      for (const FaceRecord& face : faces_on(photo, photos[i], dataset))
        cropped[i].emplace_back(face, crop_of(photo.picture, *face.crop, size));
    };
    std::ranges::move(parallel_check(std::ssize(photos), crop_faces),
                      std::back_inserter(dataset.problems));

    std::vector<const Picture*> crops;
    // After a problem nothing will be scored, so the remaining photographs are only checked.
    for (size_t i = 0; i < photos.size() && dataset.problems.empty(); ++i) {
      const Face* labelled = photos[i].faces.data();
      for (const auto& [face, crop] : cropped[i]) {
        scored.push_back({&photos[i], labelled++, *face.crop, face.points});
        crops.push_back(&crop);
      }
    }
    auto face = scored.end() - std::ssize(crops);
    for (const Landmarks& found : predictor.network().locate(crops)) {
      face->found = found;
      face->error =
          face_error(in_photograph(found, face->square, size).points, face->truth, dataset.scheme);
      ++face;
    }
    progress.advance(std::ssize(photos));
  }
  refuse_problems(dataset.source, dataset.problems);
  note_reoriented_photos(reoriented, dataset.options);
  return scored;
}

Figure figure_of(const ScoredFace& face, int size) {
  const Square view{face.square.centre, 1.3F * face.square.side};
  const kernels::Affine2 to_view = to_crop(view, kShownSize);
  Picture labelled = crop_of(read_photograph(face.photo->file).picture, view, kShownSize);
  Picture predicted = labelled;
  draw_points(labelled, transformed(face.truth, to_view), 1.5F, class_colour(2));
  const Square in_view{to_view(face.square.centre), face.square.side * to_view.xx};
  draw_landmarks(predicted, in_photograph(face.found, in_view, size), 1.5F);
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

// Like upstream's evaluator, this runs the network once on each face's annotated square, and
// measures errors in the photograph's pixels.
Evaluation evaluate(const ModelFile& model, const Config& config, const EvaluationRequest& request,
                    Runtime* runtime) {
  Dataset dataset = scored_faces(request.data, request.split, model, config);
  if (!runtime) {
    const auto check = [&](int64_t i) {
      faces_on(photograph_of(dataset.photos[i]), dataset.photos[i], dataset);
    };
    std::ranges::move(parallel_check(std::ssize(dataset.photos), check),
                      std::back_inserter(dataset.problems));
    refuse_problems(dataset.source, dataset.problems);
    return {};
  }
  const Scheme& scheme = dataset.scheme;
  const Predictor predictor(model, std::clamp(dataset.count(false), 1, config.prediction_batch),
                            *runtime);
  const Description& description = predictor.description();
  std::vector<ScoredFace> faces = score_all(dataset, predictor);

  std::vector<double> errors;
  std::map<std::string, std::vector<double>> by_tag;
  Json cases = Json::array();
  for (const ScoredFace& face : faces) {
    errors.push_back(face.error);
    for (const std::string& tag : face.face->tags) by_tag[tag].push_back(face.error);
    cases.push_back({{"name", face.face->id}, {"nme", face.error}});
  }
  const Scores scores(errors, scheme.threshold);
  Evaluation result{scores.metrics(), {}};
  result.metrics.update(
      {{"threshold", scheme.threshold}, {"normalised_by", scheme.distance_text()}});
  const auto summary = [](const Scores& s) {
    return fmt::format("NME {:.2f}%, FR {:.2f}%, AUC {:.4f}", 100 * s.nme(), 100 * s.failure_rate(),
                       s.auc());
  };
  std::vector<std::pair<std::string, std::string>> facts{
      {fmt::format("All faces ({})", faces.size()), summary(scores)},
      {"Measured", fmt::format("by {}, with a threshold of {:.3g}%", scheme.distance_text(),
                               100 * scheme.threshold)}};
  for (const auto& [tag, own] : by_tag) {
    const Scores subset(own, scheme.threshold);
    result.metrics["subsets"][tag] = subset.metrics();
    result.metrics["subsets"][tag]["faces"] = own.size();
    facts.emplace_back(fmt::format("{} ({})", tag, own.size()), summary(subset));
  }
  result.metrics["cases"] = cases;
  if (request.split == Subset::validation) {
    facts.emplace_back(
        "Held out",
        description.validation_source +
            ". The best weights were chosen on these same faces, which flatters the score");
  }

  result.report.heading("Errors");
  result.report.facts(facts);
  result.report.charts({error_curve(scores, scheme.threshold)});
  result.report.heading("The worst faces");
  std::ranges::stable_sort(faces, std::greater<>(), &ScoredFace::error);
  std::vector<Figure> worst(std::min(faces.size(), kWorstShown));
  for (size_t i = 0; i < worst.size(); ++i)
    worst[i] = figure_of(faces[i], description.architecture.size);
  result.report.figures(worst);
  return result;
}

}  // namespace ingot::star
