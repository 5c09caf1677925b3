#include <numbers>

#include "io/console.h"
#include "io/image/drawing.h"
#include "io/parallel.h"
#include "models/star/family.h"

namespace ingot::star {
namespace {

void draw_ellipse(Picture& picture, const Point2& centre, const Ellipse& ellipse, float radius,
                  const Colour& colour) {
  constexpr float kTurn = 2 * std::numbers::pi_v<float>;
  const float cosine = std::cos(ellipse.degrees * kTurn / 360);
  const float sine = std::sin(ellipse.degrees * kTurn / 360);
  const kernels::Affine2 from_circle{ellipse.major * cosine, -ellipse.minor * sine,  centre.x,
                                     ellipse.major * sine,   ellipse.minor * cosine, centre.y};
  const int dots = int(std::fmin(kTurn * ellipse.major / std::max(2 * radius, 1.F), 2000.F)) + 1;
  for (int i = 0; i < dots; ++i) {
    const float angle = kTurn * float(i) / float(dots);
    draw_dot(picture, from_circle({std::cos(angle), std::sin(angle)}), radius, colour, 0.3F);
  }
}

std::vector<fs::path> photos_among(const std::vector<fs::path>& inputs) {
  return photographs_among(inputs,
                           [](const fs::path& file) { return face_format(file).has_value(); });
}

[[noreturn]] void refuse_faceless(const fs::path& photo, const fs::path& faces) {
  refuse("{}: has no face for {}. Add one, or leave the photograph out", faces.string(),
         photo.string());
}

// Returns a photograph's output paths: the JSON, the overlay, and then a .pts file for each face.
std::vector<fs::path> outputs_of(const fs::path& photo, size_t faces, const fs::path& out) {
  const std::string stem = photo.stem();
  std::vector<fs::path> paths{out / (stem + ".json"),
                              out / fmt::format("{}{}", stem, kOverlayEnding)};
  for (size_t i = 1; i <= faces; ++i)
    paths.push_back(out / (faces == 1 ? stem + ".pts" : fmt::format("{}_{}.pts", stem, i)));
  return paths;
}

// Returns the paths that an earlier prediction wrote for this photograph, according to its JSON.
std::vector<fs::path> earlier_outputs(const fs::path& photo, const fs::path& out) {
  std::vector<fs::path> paths;
  std::vector<std::string> not_a_result;
  collect_errors(not_a_result, [&] {
    const Json tree = read_document(outputs_of(photo, 0, out)[0]);
    const Json* faces = find_member(tree, "faces");
    if (faces && tree.contains("definition")) paths = outputs_of(photo, faces->size(), out);
  });
  return paths;
}

// Claims each photograph's output paths. Its number of faces may be known only after the search.
class FaceOutputPaths {
 public:
  explicit FaceOutputPaths(const PredictionRequest& request)
      : request_(request),
        given_(request.flags.path("--faces").empty()
                   ? fs::path()
                   : fs::weakly_canonical(request.flags.path("--faces"))) {}

  // NAME.pts is checked whatever the count of faces, since training would read NAME_1.pts beside a
  // label of that name as another label.
  void claim(const fs::path& photo, size_t faces) {
    const std::vector<fs::path> paths = outputs_of(photo, faces, request_.out);
    const std::vector<fs::path> earlier = earlier_outputs(photo, request_.out);
    for (const std::vector<fs::path>& clashing : {paths, outputs_of(photo, 1, request_.out)}) {
      for (const fs::path& path : clashing) {
        if (!fs::exists(path) || path.extension() == ".png") continue;
        if (is_input(path, photo))
          refuse("{}: is among the inputs, and the result would replace it. Choose another --out",
                 path.string());
        if (std::ranges::count(earlier, path) == 0 && !claimed_.has(path))
          refuse_replacing_data(path);
      }
    }
    for (const fs::path& path : paths) claimed_.claim(path, photo);
  }
  void check() { claimed_.check(request_); }

  // Removes the files left by an earlier prediction that found a different number of faces.
  void discard_outdated(const fs::path& photo, size_t faces) const {
    const std::vector<fs::path> now = outputs_of(photo, faces, request_.out);
    for (const fs::path& path : earlier_outputs(photo, request_.out)) {
      if (std::ranges::count(now, path) == 0 && fs::exists(path) && !is_input(path, photo) &&
          !claimed_.has(path))
        discard(path);
    }
  }

 private:
  // Points that lie beside their photograph may be its labels.
  bool is_input(const fs::path& path, const fs::path& photo) const {
    const fs::path real = fs::canonical(path);
    return real == given_ ||
           (path.extension() == ".pts" &&
            (real.parent_path() == given_ || fs::exists(request_.out / photo.filename())));
  }

  PredictionRequest request_;
  fs::path given_;
  OutputPaths claimed_;
};

Json to_json(const FoundFace& face) {
  const auto rounded = [](float value) { return std::round(double{value} * 1000) / 1000; };
  Json points = Json::array();
  Json ellipses = Json::array();
  for (const auto& [x, y] : face.landmarks.points) points.push_back({rounded(x), rounded(y)});
  for (const auto& [major, minor, degrees] : face.landmarks.ellipses)
    ellipses.push_back(
        {{"major", rounded(major)}, {"minor", rounded(minor)}, {"degrees", rounded(degrees)}});
  const Square& square = face.square;
  return {{"confidence", rounded(face.confidence)},
          {"square",
           {{"centre", {rounded(square.centre.x), rounded(square.centre.y)}},
            {"side", rounded(square.side)}}},
          {"points", points},
          {"ellipses", ellipses}};
}

// Maps a face from the upright photograph back to the pixels as the file stores them.
FoundFace in_stored_frame(FoundFace face, const Photograph& photo, const Scheme& scheme) {
  const kernels::Affine2 back = photo.from_stored.inverse();
  const Landmarks upright = face.landmarks;
  for (size_t i = 0; i < upright.points.size(); ++i) {
    const size_t from = photo.was_mirrored() && !scheme.opposite.empty() ? scheme.opposite[i] : i;
    Ellipse ellipse = upright.ellipses[from];
    const float sign = photo.was_mirrored() ? -1 : 1;
    ellipse.degrees =
        std::remainder(sign * ellipse.degrees + (photo.was_on_its_side() ? 90.F : 0.F), 180.F);
    face.landmarks.points[i] = back(upright.points[from]);
    face.landmarks.ellipses[i] = ellipse;
  }
  face.square.centre = back(face.square.centre);
  return face;
}

struct LandmarkWriter {
  Predictor predictor;
  FaceFinder finder;
  ReadOptions options;
  FaceOutputPaths outputs;
  fs::path out;

  LandmarkWriter(const ModelFile& model, const Config& config, FaceOutputPaths claimed,
                 fs::path folder, Runtime& runtime)
      : predictor(model, batch_for_one_face(runtime), runtime),
        finder(predictor, config),
        options(config.reading),
        outputs(std::move(claimed)),
        out(std::move(folder)) {}

  // Predicts one photograph and writes its outputs. With no hints, it detects the faces first.
  fs::path write(const fs::path& source, const std::vector<FaceRecord>& hints) {
    const Description& description = predictor.description();
    const Photograph photo = read_photograph(source);
    const PictureView view(photo.picture);
    std::vector<Search> searches;
    searches.reserve(hints.size());
    for (const FaceRecord& hint : hints)
      searches.push_back({view, starts_of(hint, photo, options, description)});
    std::vector<FoundFace> faces =
        hints.empty() ? finder.find_all({&view, 1}).front() : finder.find_at(searches);
    if (faces.empty()) {
      note("{}: has no face. If it is a crop of one, pass --set prediction.detect=false",
           source.filename().string());
    }
    outputs.claim(source, faces.size());
    outputs.check();
    outputs.discard_outdated(source, faces.size());

    const std::vector<fs::path> paths = outputs_of(source, faces.size(), out);
    Picture overlay = photo.picture;
    Json tree{{"image", source},
              {"definition", description.scheme.name},
              {"frame", options.stored_frame ? "stored" : "upright"},
              {"faces", Json::array()}};
    for (size_t i = 0; i < faces.size(); ++i) {
      FoundFace& face = faces[i];
      draw_landmarks(overlay, face.landmarks, std::clamp(face.square.side / 130, 0.7F, 20.F));
      if (options.stored_frame) face = in_stored_frame(face, photo, description.scheme);
      tree["faces"].push_back(to_json(face));
    }
    // The JSON goes first, because it is what marks the other files as predictions.
    write_file(paths[0], {to_json_text(tree), "\n"});
    write_file(paths[1], {to_png(overlay)});
    for (size_t i = 0; i < faces.size(); ++i)
      write_file(paths[2 + i], {to_pts_text(faces[i].landmarks.points, options.pts_origin)});
    return paths[0];
  }
};

}  // namespace

void draw_points(Picture& picture, const Points& points, float radius, const Colour& colour) {
  for (const Point2& point : points) draw_dot(picture, point, radius, colour);
}

void draw_landmarks(Picture& picture, const Landmarks& landmarks, float radius) {
  for (size_t i = 0; i < landmarks.points.size(); ++i)
    draw_ellipse(picture, landmarks.points[i], landmarks.ellipses[i], radius / 4, class_colour(1));
  draw_points(picture, landmarks.points, radius, class_colour(4));
}

std::vector<std::string> check_inputs(const ModelFile* /*model*/, const Config& config,
                                      const PredictionRequest& request) {
  const std::vector<fs::path> photos = photos_among(request.inputs);
  const auto hints = hints_for(photos, request.flags, config.reading);
  return parallel_check(std::ssize(photos), [&](int64_t i) {
    if (!hints.contains(photos[i])) refuse_faceless(photos[i], request.flags.path("--faces"));
    read_photograph(photos[i]);
  });
}

// Each job writes the points and ellipses as JSON, a .pts file for each face, and an overlay.
Prediction predict(const ModelFile& model, const Config& config, const PredictionRequest& request,
                   Runtime& runtime) {
  const std::vector<fs::path> photos = photos_among(request.inputs);
  auto hints = hints_for(photos, request.flags, config.reading);
  FaceOutputPaths outputs(request);
  for (const auto& [photo, faces] : hints) outputs.claim(photo, faces.size());
  outputs.check();
  const auto writer =
      std::make_shared<LandmarkWriter>(model, config, std::move(outputs), request.out, runtime);
  std::vector<PredictionJob> jobs;
  jobs.reserve(photos.size());
  for (const fs::path& photo : photos) {
    jobs.push_back({photo.filename(), [writer, photo, faces = std::move(hints[photo]),
                                       file = request.flags.path("--faces")] {
                      if (faces.empty() && !file.empty()) refuse_faceless(photo, file);
                      return writer->write(photo, faces);
                    }});
  }
  return {request.out, std::move(jobs)};
}

}  // namespace ingot::star
