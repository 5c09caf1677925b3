#include <boost/algorithm/string.hpp>

#include "io/text.h"
#include "models/star/family.h"

namespace ingot::star {
namespace {

FaceRecord box_hint(const std::string& text) {
  std::vector<std::string> words;
  boost::split(words, boost::trim_copy_if(text, boost::is_any_of("[]() ")), boost::is_any_of(", "),
               boost::token_compress_on);
  std::vector<float> sides;
  for (const std::string& word : words) {
    if (const auto number = parse_number(word); number && std::abs(*number) < 1e6)
      sides.push_back(float(*number));
  }
  FaceRecord hint{"--box " + text, {}};
  if (words.size() != 4 || sides.size() != 4)
    refuse("{}: is not four numbers. Give left,top,right,bottom in pixels", hint.place);
  if (sides[2] - sides[0] < 2 || sides[3] - sides[1] < 2)
    refuse(
        "{}: is a box of no size. Give left,top,right,bottom in pixels, and not a width and height "
        "or fractions",
        hint.place);
  hint.detected = square_around(std::array{Point2{sides[0], sides[1]}, Point2{sides[2], sides[3]}});
  return hint;
}

// Returns the input photograph that an annotated face refers to, or an empty path. The annotation
// may give its path relative to any folder above it.
fs::path photo_among(const PhotoFinder& inputs, const PhotoFinder& neighbours,
                     const FaceRecord& face, const fs::path& annotation) {
  if (face.image.empty()) {
    const fs::path found = inputs.find_for_pts(fs::absolute(annotation).lexically_normal());
    const fs::path own = found.empty() ? found : neighbours.find_for_pts(annotation);
    return own.empty() || fs::equivalent(own, found) ? found : fs::path();
  }
  fs::path found = inputs.find(
      (fs::absolute(annotation).parent_path() / face.image).lexically_normal(), annotation);
  std::error_code absent;
  if (!found.empty() || fs::exists(annotation.parent_path() / face.image, absent)) return found;
  return inputs.find(face.image, annotation);
}

}  // namespace

std::map<fs::path, std::vector<FaceRecord>> hints_for(const std::vector<fs::path>& photos,
                                                      const FlagValues& flags,
                                                      const ReadOptions& options) {
  const fs::path given = flags.path("--faces");
  const std::vector<std::string> boxes = flags.list("--box");
  std::map<fs::path, std::vector<FaceRecord>> found;
  if (given.empty()) {
    std::vector<FaceRecord> faces(boxes.size());
    std::ranges::transform(boxes, faces.begin(), box_hint);
    for (const fs::path& photo : photos) found[photo] = faces;
    return found;
  }

  const Annotations annotations(given, options);
  const bool one_to_one =
      photos.size() == 1 && annotations.format == FaceFormat::pts && !fs::is_directory(given);
  const PhotoFinder inputs("/", photos);
  const PhotoFinder neighbours(annotations.root, annotations.all_files);
  std::vector<std::string> problems;
  for (const AnnotationFile& file : annotations.files) {
    std::ranges::copy(file.contents.problems, std::back_inserter(problems));
    for (const FaceRecord& face : file.contents.faces) {
      collect_errors(problems, [&] {
        const fs::path photo = one_to_one ? photos[0] : with_context(face.place, [&] {
          return photo_among(inputs, neighbours, face, file.path);
        });
        if (photo.empty() || (face.points.empty() && !face.detected)) return;
        if (!face.detected && square_around(face.points).side < 2)
          refuse("{}: has a box of no size: its points span under 2 pixels", face.place);
        found[photo].push_back(face);
      });
    }
  }
  refuse_problems(given, problems);
  return found;
}

Starts starts_of(const FaceRecord& hint, const Photograph& photo, const ReadOptions& options,
                 const Description& description) {
  const FaceRecord face = on_photograph(hint, photo, options, description.scheme);
  if (face.crop) return {{*face.crop}, true};
  if (std::ssize(face.points) == description.scheme.count)
    return {{description.framing.around(face.points)}, true};
  return face.detected ? Starts::around_box(*face.detected) : Starts::around_few(face.points);
}

}  // namespace ingot::star
