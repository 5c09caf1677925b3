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

// Parts are ordered by name, as in dlib, but with the name's last number taken by its value. So 10
// follows 9, and p10 follows p9.
struct PartName {
  explicit PartName(const std::string& name) : before(name) {
    const size_t last = name.find_last_of("0123456789");
    if (last == std::string::npos) return;
    const size_t first = name.find_last_not_of("0123456789", last) + 1;
    number = parse_integer(name.substr(first, last + 1 - first));
    if (number) before = name.substr(0, first), after = name.substr(last + 1);
  }
  auto operator<=>(const PartName&) const = default;
  std::string text() const { return before + (number ? std::to_string(*number) : "") + after; }

  std::string before;
  std::optional<int64_t> number;
  std::string after;
};

using PartNames = std::vector<PartName>;  // sorted

PartNames read_parts(const pugi::xml_node& box, Points& points) {
  std::map<PartName, Point2> parts;
  for (const pugi::xml_node& part : box.children("part")) {
    const std::string name = part.attribute("name").value();
    if (!parts.emplace(PartName(name), Point2{attribute(part, "x"), attribute(part, "y")}).second)
      refuse("has two parts named \"{:.40}\". Rename one", name);
  }
  PartNames names;
  for (const auto& [name, point] : parts) {
    names.push_back(name);
    points.push_back(point);
  }
  return names;
}

// The points are the parts that most faces have. A face with only some of those has unlabelled
// points, and one with others is refused, since its points would take the wrong places.
void match_parts(FaceFile& file, const std::map<PartNames, std::vector<size_t>>& faces_by_names) {
  if (faces_by_names.empty()) return;
  const PartNames& usual = std::ranges::max_element(faces_by_names, {}, [](const auto& entry) {
                             return std::pair{entry.second.size(), entry.first.size()};
                           })->first;
  std::ranges::transform(usual, std::back_inserter(file.point_names), &PartName::text);
  for (const auto& [names, faces] : faces_by_names) {
    const auto other = std::ranges::find_if(
        names, [&](const PartName& name) { return !std::ranges::binary_search(usual, name); });
    for (const size_t index : faces) {
      FaceRecord& face = file.faces[index];
      if (names != usual) face.points.clear();
      if (other == names.end()) continue;
      face.image.clear();
      file.problems.push_back(fmt::format(
          "{}: has a part named \"{:.40}\", which most faces lack. Name the parts alike in all",
          face.place, other->text()));
    }
  }
  std::erase_if(file.faces, [](const FaceRecord& face) { return face.image.empty(); });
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
  std::map<PartNames, std::vector<size_t>> faces_by_names;
  for (const pugi::xml_node& image : document.child("dataset").child("images").children("image")) {
    for (const pugi::xml_node& box : image.children("box")) {
      if (box.attribute("ignore").as_bool()) continue;
      PartNames names;
      const size_t index = file.faces.size();
      add_face(file, place_at(box.offset_debug()), [&](FaceRecord& face) {
        face.image = image.attribute("file").value();
        const std::array size{image.attribute("width").as_int(),
                              image.attribute("height").as_int()};
        if (size[0] > 0 && size[1] > 0) face.image_size = size;
        face.detected = square_of_box(attribute(box, "left"), attribute(box, "top"),
                                      attribute(box, "width"), attribute(box, "height"));
        names = read_parts(box, face.points);
      });
      if (file.faces.size() > index && !names.empty()) faces_by_names[names].push_back(index);
    }
  }
  match_parts(file, faces_by_names);
  return file;
}

}  // namespace ingot::faces
