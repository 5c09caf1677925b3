// COCO's keypoints: "images" by id, and "annotations" with x, y and visibility for each point.
#include <map>

#include "io/annotations/faces/formats.h"
#include "io/documents.h"
#include "io/text.h"

namespace ingot::faces {
namespace {

// Returns a JSON null if the object lacks the key.
const Json& optional_member(const Json& object, const char* key) {
  static const Json none;
  const Json* found = find_member(object, key);
  return found ? *found : none;
}

float number_of(const Json& value) {
  if (value.is_number()) return coordinate(value.get<double>());
  return coordinate(value.is_string() ? value.get<std::string>() : value.type_name());
}

std::string id_of(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number_float()) return fmt::format("{}", value.get<double>());  // 7.0 is 7
  return value.is_number() ? value.dump() : "";
}

bool is_crowd(const Json& annotation) {
  const Json& flag = optional_member(annotation, "iscrowd");
  return flag == true || parse_number(id_of(flag)) == 1 || same_name(id_of(flag), "true");
}

Points keypoints_of(const Json& list) {
  if (!list.is_array() || list.size() % 3 != 0)
    refuse("has {} keypoint values, which is a wrong point count: each point has three. Correct it",
           list.size());
  Points points;
  for (size_t i = 0; i < list.size(); i += 3) {
    const Point2 point{number_of(list[i]), number_of(list[i + 1])};
    // Face data sets also give occluded points a visibility of 0, but with real coordinates.
    if (number_of(list[i + 2]) == 0 && point.x <= 0 && point.y <= 0) return {};
    points.push_back(point);
  }
  return points;
}

void read_annotation(const Json& annotation, const Json& image, FaceRecord& face) {
  if (const Json& name = required_member(image, "file_name"); name.is_string()) face.image = name;
  const Json& width = optional_member(image, "width");
  if (const Json* height = find_member(image, "height"); height && !width.is_null()) {
    const std::array size{int(number_of(width)), int(number_of(*height))};
    if (size[0] > 0 && size[1] > 0) face.image_size = size;
  }
  const Json* list = find_member(annotation, "keypoints");
  if (list) face.points = keypoints_of(*list);
  const Json& box = optional_member(annotation, "bbox");
  if (box.empty()) return;
  if (!box.is_array() || box.size() != 4)
    refuse("has a bbox that is not four numbers. Give left, top, width and height");
  // Tools that label only keypoints fill the box with zeros, -1 or NaN.
  const auto is_placeholder = [](const Json& side) {
    return side.is_null() || number_of(side) <= 0;
  };
  if (list && is_placeholder(box[2]) && is_placeholder(box[3])) return;
  face.detected =
      square_of_box(number_of(box[0]), number_of(box[1]), number_of(box[2]), number_of(box[3]));
}

}  // namespace

FaceFile read_coco(const fs::path& path) {
  const Json tree = parse_json(read_file(path, kLargestFile), path);
  if (!find_member(tree, "images") || !find_member(tree, "annotations")) return {};
  std::map<std::string, const Json*> images;
  for (const Json& image : required_member(tree, "images")) {
    const std::string id = with_context(path.string() + ": an image",
                                        [&] { return id_of(required_member(image, "id")); });
    const auto [known, added] = images.emplace(id, &image);
    const auto name = [](const Json& one) { return id_of(optional_member(one, "file_name")); };
    if (!added && name(*known->second) != name(image))
      refuse("{}: two images have the id {}. Change one", path.string(), id);
  }

  FaceFile file;
  size_t number = 0;
  for (const Json& annotation : required_member(tree, "annotations")) {
    // A COCO file is often a single line, so messages count annotations instead of lines.
    std::string place = fmt::format("{}, annotation {}", path.string(), ++number);
    if (const Json* id = find_member(annotation, "id"))
      place += fmt::format(" (id {:.40})", id_of(*id));
    if (is_crowd(annotation)) continue;
    add_face(file, place, [&](FaceRecord& face) {
      const std::string id = id_of(required_member(annotation, "image_id"));
      if (!images.contains(id))
        refuse("has the image_id {}, which is not among the images. Add that image", id);
      read_annotation(annotation, *images[id], face);
    });
  }
  return file;
}

}  // namespace ingot::faces
