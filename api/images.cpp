#include "api/images.h"

#include "io/volume/voxels.h"

namespace ingot::api {
namespace {

static_assert(int(formats::Scalar::u8) + 1 == INGOT_UINT8 &&
              int(formats::Scalar::f64) + 1 == INGOT_FLOAT64);
static_assert(DetectionSession::kMaxObjects == INGOT_OBJECT_LIMIT);

void check_constant(int32_t value, int32_t first, int32_t last, const std::string& name) {
  if (value < first || value > last)
    fail(INGOT_INVALID_ARGUMENT, "{} is {}, which is none of its constants", name, value);
}

// The C API orders axes x, y, z, but Ingot's arrays have their slowest axis first.
void set_geometry(Geometry& geometry, const ingot_volume& given) {
  for (int a = 0; a < 3; ++a) {
    const Vector3 axis{given.direction[a], given.direction[3 + a], given.direction[6 + a]};
    if (!(std::abs(length(axis) - 1) < 1e-3)) {
      fail(INGOT_BAD_INPUT,
           "column {} of volume.direction has the length {:.6g}. Give unit vectors, without the "
           "spacing",
           a, length(axis));
    }
    geometry.axes[2 - a] = unit(axis);
    geometry.spacing[2 - a] = given.spacing[a];
    geometry.origin[a] = given.origin[a];
  }
}

}  // namespace

VolumeArgument::VolumeArgument(const ingot_volume& given, const SegmentationSession& model,
                               const DeviceContext& context)
    : given_(given), context_(context) {
  check_constant(given.type, INGOT_UINT8, INGOT_FLOAT64, "volume.type");
  check_constant(given.interleaved, 0, 1, "volume.interleaved");
  if (const std::vector<int> counts = model.channel_counts();
      std::ranges::count(counts, given.channels) == 0) {
    fail(INGOT_WRONG_CHANNELS, "volume.channels is {}, and the model takes {}", given.channels,
         fmt::join(counts, " or "));
  }
  const std::array<int64_t, 3> size{given.size[0], given.size[1], given.size[2]};
  with_context(kScanInMemory, [&] { formats::set_dimensions(shape_, size, given.channels); });
  bytes_ = voxels() * given.channels * size_of(formats::Scalar(given.type - 1));
  context.check(buffer(), bytes_);
  set_geometry(shape_.header.geometry, given);
}

Volume VolumeArgument::read(const Caller& caller) const {
  const auto scalar = formats::Scalar(given_.type - 1);
  std::vector<std::byte> copy;
  const std::byte* raw = context_.read(buffer(), bytes_, copy, caller);
  Volume result = shape_;
  result.voxels.resize(voxels() * result.channels);
  const bool interleaved = given_.interleaved != 0;
  for (int64_t channel = 0; channel < result.channels; ++channel) {
    formats::to_floats(raw + (interleaved ? channel : channel * voxels()) * size_of(scalar), scalar,
                       interleaved ? result.channels : 1,
                       std::span(result.voxels).subspan(channel * voxels(), voxels()));
  }
  formats::clear_surrounding_nan(result);
  with_context(kScanInMemory, [&] { formats::check_values(result); });
  return result;
}

LabelsArgument::LabelsArgument(const ingot_labels& given, int64_t voxels,
                               const SegmentationSession& model, const DeviceContext& context)
    : given_(given), context_(context) {
  const bool narrow = given.type == INGOT_UINT8;
  if (!narrow && given.type != INGOT_UINT16)
    fail(INGOT_INVALID_ARGUMENT, "labels.type is {}, and not INGOT_UINT8 or INGOT_UINT16",
         given.type);
  if (narrow && model.highest_label() > UINT8_MAX) {
    fail(INGOT_INVALID_ARGUMENT, "labels.type is INGOT_UINT8, and the model's labels go up to {}",
         model.highest_label());
  }
  context.check({"labels", given.data, given.bytes, given.memory}, voxels * (narrow ? 1 : 2));
}

void LabelsArgument::write(const LabelMap& labels, const Caller& caller) const {
  if (given_.type == INGOT_UINT16)
    return context_.write(given_.data, given_.memory, std::as_bytes(std::span(labels)), caller);
  const std::vector<uint8_t> narrow(labels.begin(), labels.end());
  context_.write(given_.data, given_.memory, std::as_bytes(std::span(narrow)), caller);
}

std::vector<Click> clicks_of(const ingot_click* clicks, size_t count) {
  using enum Click::Coordinates;
  std::vector<Click> result;
  for (size_t i = 0; i < count; ++i) {
    const auto& [position, coordinates, kind] = (&non_null(clicks, "clicks"))[i];
    const std::string name = fmt::format("clicks[{}]", i);
    check_constant(coordinates, INGOT_VOXELS, INGOT_RAS, name + ".coordinates");
    check_constant(kind, INGOT_FOREGROUND, INGOT_BACKGROUND, name + ".kind");
    result.push_back({kind == INGOT_FOREGROUND, std::array{voxel, lps, ras}[coordinates - 1],
                      std::to_array(position), name});
  }
  return result;
}

Picture picture_of(const ingot_photograph& given, const DeviceContext& context,
                   const Caller& caller, AlphaMode alpha) {
  struct Format {
    size_t bytes;
    int red, green, blue;
  };
  constexpr std::array<Format, 5> kFormats{
      {{3, 0, 1, 2}, {3, 2, 1, 0}, {4, 0, 1, 2}, {4, 2, 1, 0}, {1, 0, 0, 0}}};
  check_constant(given.format, INGOT_RGB, INGOT_GREY, "photograph.format");
  const Format format = kFormats[given.format - 1];
  if (std::min(given.width, given.height) < 1 || int64_t{given.width} * given.height > kMaxPixels) {
    fail(INGOT_BAD_INPUT, "the photograph has the size {}x{}. Give from 1 to {} pixels",
         given.width, given.height, kMaxPixels);
  }
  const size_t tight = format.bytes * given.width;
  const size_t step = given.row_bytes == 0 ? tight : given.row_bytes;
  if (step < tight || step > SIZE_MAX / 2 / given.height) {
    fail(INGOT_INVALID_ARGUMENT, "photograph.row_bytes is {}, and a row of this format takes {}",
         step, tight);
  }
  const CallerMemory buffer{"photograph", given.data, given.bytes, given.memory};
  const size_t bytes = step * (given.height - 1) + tight;
  context.check(buffer, bytes);

  std::vector<std::byte> copy;
  const auto* raw = reinterpret_cast<const uint8_t*>(context.read(buffer, bytes, copy, caller));
  Picture picture{given.width, given.height};
  picture.pixels.reserve(size_t(given.width) * given.height);
  for (int y = 0; y < given.height; ++y) {
    for (int x = 0; x < given.width; ++x) {
      const uint8_t* pixel = raw + y * step + x * format.bytes;
      const Colour colour{pixel[format.red], pixel[format.green], pixel[format.blue]};
      picture.pixels.push_back(alpha == AlphaMode::over_white && format.bytes == 4
                                   ? on_white(colour, pixel[3])
                                   : colour);
    }
  }
  return picture;
}

std::optional<Square> square_of(const ingot_box* box) {
  if (!box) return std::nullopt;
  const auto [left, top, right, bottom] = *box;
  if (!(right - left >= 2 && bottom - top >= 2 && right - left + bottom - top < 1e6F)) {
    fail(
        INGOT_BAD_INPUT,
        "the box {}, {}, {}, {} has no size, or an absurd one. Give left, top, right and bottom in "
        "pixels, and not a width and height or fractions",
        left, top, right, bottom);
  }
  return square_around(std::array{Point2{left, top}, Point2{right, bottom}});
}

ingot_face face_of(const FoundFace& face) {
  const auto [left, right] = std::ranges::minmax(face.landmarks.points, {}, &Point2::x);
  const auto [top, bottom] = std::ranges::minmax(face.landmarks.points, {}, &Point2::y);
  return {{left.x, top.y, right.x, bottom.y}, face.confidence};
}

ingot_landmark* copy_landmarks(const Landmarks& found, ingot_landmark* out) {
  for (size_t i = 0; i < found.points.size(); ++i) {
    const auto [major, minor, degrees] = found.ellipses[i];
    *out++ = {found.points[i].x, found.points[i].y, major, minor, degrees};
  }
  return out;
}

Camera camera_of(const ingot_camera& given) {
  Camera camera = ingot::camera_of(given.projection);
  if (std::to_array(given.ground) != std::array<double, 3>{})
    camera.up = upward_normal(given.ground);
  return camera;
}

ingot_object object_of(const RoadObject& object, const std::string& name) {
  const auto [left, top, right, bottom] = object.box;
  const auto [x, y, z] = object.foot;
  return {name.c_str(),
          object.class_id,
          object.score,
          {left, top, right, bottom},
          object.height,
          object.width,
          object.length,
          x,
          y,
          z,
          object.yaw,
          object.alpha};
}

}  // namespace ingot::api
