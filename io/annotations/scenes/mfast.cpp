// M-fast's labels: a camera's intrinsics, and boxes with a rotation each, in the camera's axes.
#include "engine/error.h"
#include "io/annotations/scenes/formats.h"
#include "io/documents.h"
#include "io/table.h"

namespace ingot {
namespace {

float mfast_number(const Json& value, const char* name) {
  const std::optional<double> number = value.is_number() ? value.get<double>()
                                       : value.is_string()
                                           ? number_in_cell(value.get<std::string>())
                                           : std::nullopt;
  if (!number || !(std::abs(*number) < 1e7))
    refuse("has {:.40} for \"{}\", which must be a number under ten million", to_json_text(value),
           name);
  return float(*number);
}

template <class... Keys>
auto mfast_numbers(const Json& parent, const char* name, Keys... keys) {
  const Json& object = required_member(parent, name);
  return with_context(
      name, [&] { return std::array{mfast_number(required_member(object, keys), keys)...}; });
}

// Returns the columns of a 3x3 rotation matrix.
std::array<Position, 3> mfast_axes(const Json& rotation) {
  std::vector<float> m;
  for (const Json& row : rotation) {
    for (const Json& value : row) m.push_back(mfast_number(value, "rotation"));
  }
  if (!rotation.is_array() || m.size() != 9) refuse("has a rotation that is not 3x3. Correct it");
  const std::array<Position, 3> axes{{{m[0], m[3], m[6]}, {m[1], m[4], m[7]}, {m[2], m[5], m[8]}}};
  for (int a = 0; a < 3; ++a) {
    if (std::abs(axes[a].dot(axes[a]) - 1) + std::abs(axes[a].dot(axes[(a + 1) % 3])) > 0.1F)
      refuse("has a rotation whose columns are not unit vectors at right angles. Correct it");
  }
  return axes;
}

struct RotatedObject {
  NamedObject named;  // `foot` still holds the box's centre, and the angles are not set
  Position along, up;
};

RotatedObject mfast_object(const Json& tree, int width, int height) {
  const Json& name = required_member(tree, "class");
  if (!name.is_string()) refuse("has a class that is not a name. Write it as text");
  const auto [cx, cy, w, h] = mfast_numbers(tree, "box2d", "cx", "cy", "w", "h");
  if (std::min(w, h) < 0 || std::max({std::abs(cx), std::abs(cy), w, h}) > 4)
    refuse("has a box2d out of range. Write it in fractions of the image");
  const Json& box = required_member(tree, "box3d");
  const auto [tall, wide, length] = mfast_numbers(box, "size", "height", "width", "length");
  const auto [x, y, z] = mfast_numbers(box, "translation", "x", "y", "z");
  const auto [along, across, up] = mfast_axes(required_member(box, "rotation"));
  const Rectangle pixels{(cx - w / 2) * float(width), (cy - h / 2) * float(height),
                         (cx + w / 2) * float(width), (cy + h / 2) * float(height)};
  return {{name.get<std::string>(), {0, 0, 0, 0, pixels, tall, wide, length, {x, y, z}, 0}},
          along,
          up * (up.y > 0 ? -1.F : 1.F)};
}

MfastLabel mfast_label(const Json& tree, int width, int height) {
  const auto [fx, fy, cx, cy] = mfast_numbers(tree, "intrinsic", "fx", "fy", "cx", "cy");
  MfastLabel label{camera_of(std::array<double, 12>{fx, 0, cx, 0, 0, fy, cy, 0, 0, 0, 1, 0}), {}};
  const Json& listed = required_member(tree, "objects");
  if (!listed.is_array() && !listed.is_null()) refuse("its \"objects\" are not a list. Correct it");
  std::vector<RotatedObject> objects;
  Position up{};
  for (const Json& object : listed) {
    objects.push_back(with_context(fmt::format("object {}", objects.size() + 1),
                                   [&] { return mfast_object(object, width, height); }));
    if (objects.back().named.has_3d_box()) up = up + objects.back().up;
  }
  Camera& camera = label.camera;
  if (up.dot(up) > 0) camera.up = upward_normal(std::array<double, 3>{up.x, up.y, up.z});
  const std::array<Position, 3> unrotated = camera.axes_at(0);
  for (auto& [named, along, own_up] : objects) {
    RoadObject& object = named.object;
    object.foot = object.foot + camera.up * (-object.height / 2);
    object.yaw = std::atan2(-along.dot(unrotated[2]), along.dot(unrotated[0]));
    object.alpha = kernels::wrap_angle(object.yaw - camera.ray_angle(object.box.centre().x));
    label.objects.push_back(std::move(named));
  }
  return label;
}

}  // namespace

MfastLabel read_mfast_label(const fs::path& path, int width, int height) {
  const Json tree = read_document(path);
  return with_context(path, [&] { return mfast_label(tree, width, height); });
}

}  // namespace ingot
