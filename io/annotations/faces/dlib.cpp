// The XML of dlib's imglab. Each <image> has a <box> per face, and each box a <part> per point.
#include <algorithm>
#include <map>
#include <pugixml.hpp>

#include "io/annotations/faces/formats.h"
#include "io/text.h"

namespace ingot::faces {
namespace {

float attribute(const pugi::xml_node& node, const char* name) {
  if (!node.attribute(name)) refuse("has a <{}> with no {}. Add it", node.name(), name);
  return coordinate(std::string(node.attribute(name).value()));
}

// dlib orders parts by name. Numeric names are ordered by value here, so that 10 follows 9 even
// without leading zeros.
Points parts_of(const pugi::xml_node& box) {
  std::map<std::pair<int64_t, std::string>, Point2> parts;
  for (const pugi::xml_node& part : box.children("part")) {
    const std::string name = part.attribute("name").value();
    const std::optional<int64_t> number = parse_integer(name);
    const Point2 point{attribute(part, "x"), attribute(part, "y")};
    if (!parts.emplace(std::pair{number.value_or(0), number ? "" : name}, point).second)
      refuse("has two parts named \"{:.40}\". Rename one", name);
  }
  Points points;
  std::optional<int64_t> before;
  for (const auto& [name, point] : parts) {
    if (before && name.first > *before + 1) return {};  // a gap means an unlabelled point
    before = name.first;
    points.push_back(point);
  }
  return points;
}

}  // namespace

FaceFile read_dlib(const fs::path& path) {
  const std::string text = read_file(path, kLargestFile);
  std::vector<ptrdiff_t> line_ends;
  for (size_t at = 0; (at = text.find('\n', at)) != std::string::npos; ++at)
    line_ends.push_back(ptrdiff_t(at));
  const auto place_at = [&](ptrdiff_t offset) {
    return line_of(path, std::ranges::lower_bound(line_ends, offset) - line_ends.begin() + 1);
  };
  pugi::xml_document document;
  // imglab declares ISO-8859-1 whatever bytes its paths have, so they are taken as they are.
  const auto parsed =
      document.load_buffer(text.data(), text.size(), pugi::parse_default, pugi::encoding_utf8);
  if (!parsed) {
    refuse("{}: is not valid XML: {}. Correct it, and save it as UTF-8", place_at(parsed.offset),
           parsed.description());
  }
  const std::string_view root = document.document_element().name();
  if (root != "dataset" && same_name(root, "dataset"))
    refuse("{}: has <{}>, and XML heeds letter case. Write its tags in lower case", path.string(),
           root);
  FaceFile file;
  for (const pugi::xml_node& image : document.child("dataset").child("images").children("image")) {
    for (const pugi::xml_node& box : image.children("box")) {
      if (box.attribute("ignore").as_bool()) continue;
      add_face(file, place_at(box.offset_debug()), [&](FaceRecord& face) {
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
