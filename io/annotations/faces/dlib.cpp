// What dlib's imglab writes: <image file> holds a <box> for each face, and that a <part> for each
// point.
#include <algorithm>
#include <map>
#include <pugixml.hpp>

#include "io/annotations/faces/formats.h"
#include "io/text.h"

namespace ingot::faces {
namespace {

class LineFinder {
 public:
  explicit LineFinder(std::string_view text) {
    for (size_t at = 0; (at = text.find('\n', at)) != std::string_view::npos; ++at)
      ends_.push_back(ptrdiff_t(at));
  }
  size_t line_at(ptrdiff_t offset) const {
    return std::ranges::lower_bound(ends_, offset) - ends_.begin() + 1;
  }

 private:
  std::vector<ptrdiff_t> ends_;
};

float attribute(const pugi::xml_node& node, const char* name) {
  if (!node.attribute(name)) refuse("has a <{}> with no {}. Add it", node.name(), name);
  return coordinate(std::string(node.attribute(name).value()));
}

// dlib orders parts by name. Numbers are ordered by value, so that 10 follows 9 with no leading
// zeros.
Points parts_of(const pugi::xml_node& box) {
  std::map<std::pair<int64_t, std::string>, Point2> parts;
  for (const pugi::xml_node& part : box.children("part")) {
    const std::string name = part.attribute("name").value();
    const std::optional<int64_t> number = parse_integer(name);
    if (!parts
             .emplace(std::pair{number.value_or(0), number ? "" : name},
                      Point2{attribute(part, "x"), attribute(part, "y")})
             .second)
      refuse("has two parts named \"{:.40}\". Rename one", name);
  }
  Points points;
  std::optional<int64_t> before;
  for (const auto& [name, point] : parts) {
    if (before && name.first > *before + 1) return {};  // one is unlabelled
    before = name.first;
    points.push_back(point);
  }
  return points;
}

}  // namespace

FaceFile read_dlib(const fs::path& path) {
  const std::string text = read_file(path, kLargestFile);
  const LineFinder lines(text);
  pugi::xml_document document;
  // imglab declares ISO-8859-1 whatever bytes its paths have, so they are taken as they are.
  const auto parsed =
      document.load_buffer(text.data(), text.size(), pugi::parse_default, pugi::encoding_utf8);
  if (!parsed) {
    refuse("{}: is not valid XML: {}. Correct it, and save it as UTF-8",
           line_of(path, lines.line_at(parsed.offset)), parsed.description());
  }
  const std::string_view root = document.document_element().name();
  if (root != "dataset" && same_name(root, "dataset"))
    refuse("{}: has <{}>, and XML heeds letter case. Write its tags in lower case", path.string(),
           root);
  FaceFile file;
  for (const pugi::xml_node& image : document.child("dataset").child("images").children("image")) {
    for (const pugi::xml_node& box : image.children("box")) {
      if (box.attribute("ignore").as_bool()) continue;
      add_face(file, line_of(path, lines.line_at(box.offset_debug())), [&](FaceRecord& face) {
        face.image = image.attribute("file").value();
        const std::array size{image.attribute("width").as_int(),
                              image.attribute("height").as_int()};
        if (size[0] > 0 && size[1] > 0) face.image_size = size;
        face.detected = square_of_box(attribute(box, "left"), attribute(box, "top"),
                                      attribute(box, "width"), attribute(box, "height"));
        face.points = parts_of(box);
      });
    }
  }
  return file;
}

}  // namespace ingot::faces
