#include "api/photographs.h"

#include <deque>

namespace ingot::api {
namespace {

static_assert(DetectionSession::kMaxObjects == INGOT_OBJECT_LIMIT);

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

Camera checked_camera(const ingot_camera& given, const DetectionSession& model) {
  Camera camera = camera_of(given.projection);
  if (std::to_array(given.ground) != std::array<double, 3>{}) {
    camera.up = upward_normal(given.ground);
  } else if (model.needs_ground()) {
    fail(INGOT_BAD_INPUT,
         "camera.ground is zeros, and the model was trained with tilted cameras. Give the "
         "ground's normal, which for a level camera is 0, -1, 0");
  }
  return camera;
}

// Calls `make_query(index, view, name)` for each photograph, and `run(queries, on_progress)` for
// each group of them. Groups bound the host memory that copies of device memory take.
template <class Result>
std::vector<Result> in_groups(const Photographs& given, const auto& make_query, const auto& run) {
  constexpr size_t kGroup = 32;
  const size_t count = given.all.size();
  std::vector<Result> results;
  for (size_t first = 0; first < count; first += kGroup) {
    const size_t end = std::min(first + kGroup, count);
    std::deque<PhotographArgument> photographs;
    std::vector<std::invoke_result_t<decltype(make_query), size_t, PictureView, std::string>>
        queries;
    for (size_t i = first; i < end; ++i) {
      const std::string name = given.is_batch ? fmt::format("image {}", i) : "";
      try {
        with_context(name, [&] {
          queries.push_back(make_query(
              i, photographs.emplace_back(given.all[i], given.context, given.caller).view(), name));
        });
      } catch (const CallError& error) {
        throw CallError(error.status(), with_subject(name, error.what()));
      }
    }
    const ProgressCallback on_progress = part_of(
        given.caller.on_progress(), double(first) / double(count), double(end) / double(count));
    std::ranges::move(run(queries, on_progress), std::back_inserter(results));
  }
  return results;
}

FaceQuery face_query(const ingot_box* boxes, size_t index, const PictureView& photo,
                     const std::string& name) {
  return {photo, square_of(boxes ? &boxes[index] : nullptr), name};
}

}  // namespace

PhotographArgument::PhotographArgument(const ingot_photograph& given, const DeviceContext& context,
                                       const Caller& caller) {
  struct Format {
    int bytes, red, channel_stride;
  };
  constexpr std::array<Format, 5> kFormats{
      {{3, 0, 1}, {3, 2, -1}, {4, 0, 1}, {4, 2, -1}, {1, 0, 0}}};
  check_constant(given.format, INGOT_RGB, INGOT_GREY, "photograph.format");
  const Format format = kFormats[given.format - 1];
  if (std::min(given.width, given.height) < 1 || int64_t{given.width} * given.height > kMaxPixels) {
    fail(INGOT_BAD_INPUT, "the photograph has the size {}x{}. Give from 1 to {} pixels",
         given.width, given.height, kMaxPixels);
  }
  const size_t tight = size_t(format.bytes) * given.width;
  const size_t step = given.row_bytes == 0 ? tight : given.row_bytes;
  if (step < tight || step > SIZE_MAX / 2 / given.height) {
    fail(INGOT_INVALID_ARGUMENT, "photograph.row_bytes is {}, and a row of this format takes {}",
         step, tight);
  }
  const CallerMemory buffer{"photograph", given.data, given.bytes, given.memory};
  const size_t bytes = step * (given.height - 1) + tight;
  context.check(buffer, bytes);
  const auto* raw = reinterpret_cast<const uint8_t*>(context.read(buffer, bytes, staging_, caller));
  view_.emplace(given.width, given.height, raw + format.red,
                kernels::PixelStrides{int64_t(step), format.bytes, format.channel_stride});
}

Picture PhotographArgument::over_white() const {
  const PictureView& from = view();
  Picture picture = from.copy();
  if (from.strides.pixel != 4) return picture;
  const uint8_t* alpha = from.data + (from.strides.channel > 0 ? 3 : 1);  // after red in BGRA
  auto pixel = picture.pixels.begin();
  for (int y = 0; y < from.height; ++y) {
    for (int x = 0; x < from.width; ++x, ++pixel)
      *pixel = on_white(*pixel, alpha[from.strides.at(x, y, 0)]);
  }
  return picture;
}

std::vector<Landmarks> Photographs::find_landmarks(LandmarkSession& model,
                                                   const ingot_box* boxes) const {
  return in_groups<Landmarks>(*this, std::bind_front(face_query, boxes),
                              std::bind_front(&LandmarkSession::find, &model));
}

std::vector<std::vector<FoundFace>> Photographs::find_faces(LandmarkSession& model,
                                                            const ingot_box* boxes) const {
  return in_groups<std::vector<FoundFace>>(*this, std::bind_front(face_query, boxes),
                                           std::bind_front(&LandmarkSession::find_faces, &model));
}

std::vector<std::vector<RoadObject>> Photographs::detect_objects(DetectionSession& model,
                                                                 const ingot_camera* cameras,
                                                                 size_t max_objects) const {
  return in_groups<std::vector<RoadObject>>(
      *this,
      [&](size_t index, const PictureView& frame, const std::string& name) {
        const Camera camera = checked_camera(cameras[index], model);
        check_camera_fits(camera, frame.width, frame.height);
        warn_if_off_centre(name, camera, frame.width, frame.height);
        return FrameQuery{frame, camera, name};
      },
      [&](std::span<const FrameQuery> queries, const ProgressCallback& on_progress) {
        return model.detect(queries, max_objects, on_progress);
      });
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
