// COCO's keypoints: "images" by id, and "annotations" with x, y and visibility for each point.
#include <map>
#include <nlohmann/json.hpp>

#include "io/faces/formats.h"

namespace ingot::faces {
namespace {

// Not documents.h's reader, whose checks take quadratic time in a list of objects.
using Tree = nlohmann::json;

const Tree& member(const Tree& object, const char* key) {
  if (!object.contains(key)) refuse("has no \"{}\". Add it", key);
  return object[key];
}

float number_of(const Tree& value) {
  if (value.is_number()) return coordinate(value.get<double>());
  return coordinate(value.is_string() ? value.get<std::string>() : value.type_name());
}

std::string id_of(const Tree& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number_float()) return fmt::format("{}", value.get<double>());  // 7.0 is 7
  return value.is_number() ? value.dump() : "";
}

Points keypoints_of(const Tree& list) {
  if (!list.is_array() || list.size() % 3 != 0)
    refuse("has {} keypoint values, which is a wrong point count: each point has three. Correct it",
           list.size());
  Points points;
  for (size_t i = 0; i < list.size(); i += 3) {
    const Point2 point{number_of(list[i]), number_of(list[i + 1])};
    // Face sets mark hidden points with 0 too, but give their places.
    if (number_of(list[i + 2]) == 0 && point.x <= 0 && point.y <= 0) return {};
    points.push_back(point);
  }
  return points;
}

void read_annotation(const Tree& annotation, const Tree& image, FaceRecord& face) {
  if (const Tree& name = member(image, "file_name"); name.is_string()) face.image = name;
  if (image.contains("width") && image.contains("height") && !image["width"].is_null()) {
    const std::array size{int(number_of(image["width"])), int(number_of(image["height"]))};
    if (size[0] > 0 && size[1] > 0) face.image_size = size;
  }
  if (annotation.contains("keypoints")) face.points = keypoints_of(annotation["keypoints"]);
  if (!annotation.contains("bbox") || annotation["bbox"].empty()) return;
  const Tree& box = annotation["bbox"];
  if (!box.is_array() || box.size() != 4)
    refuse("has a bbox that is not four numbers. Give left, top, width and height");
  face.detected =
      square_of_box(number_of(box[0]), number_of(box[1]), number_of(box[2]), number_of(box[3]));
}

Tree parsed(const fs::path& path) {
  try {
    return Tree::parse(read_file(path, kLargestFile), nullptr, /*allow_exceptions=*/true,
                       /*ignore_comments=*/true);
  } catch (const Tree::exception& error) {
    const std::string_view what = error.what();
    refuse("{}: is not valid JSON: {}. Correct it, and save it as UTF-8", path.string(),
           what.substr(what.find("] ") + 2, 300));
  }
}

}  // namespace

FaceFile read_coco(const fs::path& path) {
  const Tree tree = parsed(path);
  if (!tree.contains("images") || !tree.contains("annotations")) return {};
  std::map<std::string, const Tree*> images;
  for (const Tree& image : tree["images"]) {
    const std::string id =
        about(path.string() + ": an image", [&] { return id_of(member(image, "id")); });
    const auto [known, added] = images.emplace(id, &image);
    const auto name = [](const Tree& one) {
      return one.contains("file_name") ? id_of(one["file_name"]) : "";
    };
    if (!added && name(*known->second) != name(image))
      refuse("{}: two images have the id {}. Change one", path.string(), id);
  }

  FaceFile file;
  size_t number = 0;
  for (const Tree& annotation : tree["annotations"]) {
    // Such a file is often one line.
    std::string place = fmt::format("{}, annotation {}", path.string(), ++number);
    if (annotation.contains("id")) place += fmt::format(" (id {})", id_of(annotation["id"]));
    if (annotation.contains("iscrowd") &&
        (annotation["iscrowd"] == 1 || annotation["iscrowd"] == true))
      continue;
    add_face(file, place, [&](FaceRecord& face) {
      const std::string id = id_of(member(annotation, "image_id"));
      if (!images.contains(id))
        refuse("has the image_id {}, which is not among the images. Add that image", id);
      read_annotation(annotation, *images[id], face);
    });
  }
  return file;
}

}  // namespace ingot::faces
