#include "models/star/prediction.h"

#include "io/console.h"
#include "models/destinations.h"
#include "models/photo_threads.h"
#include "models/star/hints.h"
#include "models/star/overlay.h"

namespace ingot::star {
namespace {

std::vector<fs::path> photos_among(const std::vector<fs::path>& inputs) {
  return photographs_among(inputs,
                           [](const fs::path& file) { return face_format(file).has_value(); });
}

[[noreturn]] void refuse_faceless(const fs::path& photo, const fs::path& faces) {
  refuse("{}: has no face for {}. Add one, or leave the photograph out", faces.string(),
         photo.string());
}

// The JSON, the overlay, and then each face's points.
std::vector<fs::path> outputs_of(const fs::path& photo, size_t faces, const fs::path& out) {
  const std::string stem = photo.stem();
  std::vector<fs::path> paths{out / (stem + ".json"),
                              out / fmt::format("{}{}", stem, kOverlayEnding)};
  for (size_t i = 1; i <= faces; ++i)
    paths.push_back(out / (faces == 1 ? stem + ".pts" : fmt::format("{}_{}.pts", stem, i)));
  return paths;
}

void check_outputs(const std::map<fs::path, std::vector<FaceRecord>>& hints,
                   const PredictionRequest& request) {
  Destinations destinations;
  const fs::path given =
      request.faces.file.empty() ? fs::path() : fs::weakly_canonical(request.faces.file);
  for (const auto& [photo, faces] : hints) {
    for (const fs::path& path : outputs_of(photo, faces.size(), request.out)) {
      if (!destinations.claim(path, photo)) continue;
      // Points that lie beside their photograph may be its labels.
      const fs::path real = fs::canonical(path);
      if (real == given ||
          (path.extension() == ".pts" &&
           (real.parent_path() == given || fs::equivalent(request.out, photo.parent_path()))))
        refuse("{}: is among the inputs, and the result would replace it. Choose another --out",
               path.string());
    }
  }
  destinations.check(request);
}

Json to_json(const FoundFace& face) {
  const auto rounded = [](float value) { return std::round(double{value} * 1000) / 1000; };
  Json points = Json::array();
  Json ellipses = Json::array();
  for (const auto& [x, y] : face.landmarks.points) points.push_back({rounded(x), rounded(y)});
  for (const auto& [major, minor, degrees] : face.landmarks.ellipses)
    ellipses.push_back(
        {{"major", rounded(major)}, {"minor", rounded(minor)}, {"degrees", rounded(degrees)}});
  const Square& square = face.square;
  return {{"square",
           {{"centre", {rounded(square.centre.x), rounded(square.centre.y)}},
            {"side", rounded(square.side)}}},
          {"points", points},
          {"ellipses", ellipses}};
}

// Back to the pixels as they lie in the file.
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
  ReadingRules rules;
  std::optional<int> refinements;
  fs::path out;

  LandmarkWriter(const Model& model, const Settings& settings, fs::path folder, Runtime& runtime)
      : predictor(model, batch_for_one_face(runtime), runtime),
        rules(settings),
        refinements(refinements_of(settings)),
        out(std::move(folder)) {}

  fs::path write(const fs::path& source, const std::vector<FaceRecord>& hints) const {
    const Description& description = predictor.description();
    const Photograph photo = read_photograph(source);
    Picture overlay = photo.picture;
    std::vector<FoundFace> faces;
    for (const FaceRecord& hint : hints) {
      const FoundFace face =
          predictor.find(photo.picture, starts_of(hint, photo, rules, description), refinements);
      draw_landmarks(overlay, face.landmarks, std::clamp(face.square.side / 130, 0.7F, 20.F));
      faces.push_back(rules.stored_frame ? in_stored_frame(face, photo, description.scheme) : face);
    }

    const std::vector<fs::path> paths = outputs_of(source, faces.size(), out);
    Json tree{{"image", source},
              {"definition", description.scheme.name},
              {"frame", rules.stored_frame ? "stored" : "upright"}};
    for (size_t i = 0; i < faces.size(); ++i) {
      tree["faces"].push_back(to_json(faces[i]));
      write_file(paths[2 + i], {to_pts_text(faces[i].landmarks.points, rules.pts_origin)});
    }
    for (const size_t earlier : {size_t{1}, faces.size() + 1}) {
      const fs::path last = outputs_of(source, earlier, out).back();
      if (last != paths.back() && fs::exists(last) && fs::exists(paths[0]))
        warn(fmt::format("{}: is not part of this result, which has another count of faces",
                         last.string()));
    }
    write_file(paths[1], {to_png(overlay)});
    write_file(paths[0], {to_json_text(tree), "\n"});
    return paths[0];
  }
};

}  // namespace

std::vector<std::string> photo_problems(const Settings& settings,
                                        const PredictionRequest& request) {
  const std::vector<fs::path> photos = photos_among(request.inputs);
  const auto hints = hints_for(photos, request.faces, ReadingRules(settings));
  return for_photos(std::ssize(photos), [&](int64_t i) {
    if (!hints.contains(photos[i])) refuse_faceless(photos[i], request.faces.file);
    read_photograph(photos[i]);
  });
}

std::vector<PredictionJob> landmark_jobs(const Model& model, const Settings& settings,
                                         const PredictionRequest& request, Runtime& runtime) {
  const std::vector<fs::path> photos = photos_among(request.inputs);
  auto hints = hints_for(photos, request.faces, ReadingRules(settings));
  check_outputs(hints, request);
  const auto writer = std::make_shared<const LandmarkWriter>(model, settings, request.out, runtime);
  std::vector<PredictionJob> jobs;
  jobs.reserve(photos.size());
  for (const fs::path& photo : photos) {
    jobs.push_back({photo.filename(),
                    [writer, photo, faces = std::move(hints[photo]), file = request.faces.file] {
                      if (faces.empty()) refuse_faceless(photo, file);
                      return writer->write(photo, faces);
                    }});
  }
  return jobs;
}

}  // namespace ingot::star
