// The ops that make a detector's batch. The reference mirrors, crops and pastes whole pictures, one
// step after another, and makes whole depth maps by testing each face of each box.
#include "engine/ops/detection/frames.h"
#include "tests/engine/op_table.h"
#include "tests/support/tensors.h"

namespace ingot::test {
namespace frame_ops {

using In = const std::vector<Value>&;
using Ref = const std::vector<reference::Tensor>&;
using kernels::FrameSample;
using kernels::RoadObject;
using reference::tabulate;
using Xyz = std::array<double, 3>;

constexpr double kPi = std::numbers::pi;
constexpr int kWidth = 181, kHeight = 121, kSamples = 4, kSlots = 12, kClasses = 9;
constexpr int64_t kDepthsAt = round_up(3 * kWidth * kHeight, 16);
constexpr kernels::TargetParams kParams{
    {kSamples, kSlots, 24, 32}, {3, {0, 30, 60}, {40, 70, 100}, 2250, 2800}, ~4U};

// Red, green, blue and depth.
struct Plane {
  int width, height;
  std::vector<std::array<double, 4>> pixels =
      std::vector<std::array<double, 4>>(size_t(width) * height);

  std::array<double, 4>& at(int x, int y) { return pixels.at(size_t(y) * width + x); }
};

// T R (along, down, across), in the camera's axes.
Xyz turned(const kernels::Camera& camera, double yaw, const Xyz& p) {
  const double z = -std::sin(yaw) * p[0] + std::cos(yaw) * p[2];
  return {std::cos(yaw) * p[0] + std::sin(yaw) * p[2], -camera.up.y * p[1] + camera.up.z * z,
          -camera.up.z * p[1] - camera.up.y * z};
}

double nearest_face(const kernels::Camera& camera, const RoadObject& o, int x, int y) {
  const Xyz ray{(x - double{camera.cx}) / camera.fx, (y - double{camera.cy}) / camera.fy, 1};
  const Xyz foot{o.foot.x + camera.origin.x, o.foot.y + camera.origin.y, o.foot.z};
  const std::array<std::array<double, 2>, 3> limits{
      {{-o.length / 2, o.length / 2}, {-o.height, 0}, {-o.width / 2, o.width / 2}}};
  const auto along = [&](int axis, const Xyz& p) {
    const Xyz unit =
        turned(camera, o.yaw, {double(axis == 0), double(axis == 1), double(axis == 2)});
    return std::inner_product(p.begin(), p.end(), unit.begin(), 0.0);
  };
  double nearest = INFINITY;
  for (int face = 0; face < 6; ++face) {
    const double z = (limits[face / 2][face % 2] + along(face / 2, foot)) / along(face / 2, ray);
    bool on_face = z > 0;
    for (int axis = 0; axis < 3; ++axis) {
      const double at = z * along(axis, ray) - along(axis, foot);
      on_face = on_face && (axis == face / 2 || (at >= limits[axis][0] && at <= limits[axis][1]));
    }
    if (on_face) nearest = std::min(nearest, z);
  }
  return nearest;
}

struct Scene {
  std::vector<uint8_t> bytes = std::vector<uint8_t>(kDepthsAt + int64_t{2} * kWidth * kHeight);
  std::vector<RoadObject> objects;
  std::vector<FrameSample> frame_samples;

  Scene() {
    std::mt19937 random(8);
    const auto uniform = [&](float low, float high) {
      return low + (high - low) * float(random() % 10007) / 10007;
    };
    for (uint8_t& byte : bytes) byte = uint8_t(random());
    for (size_t i = kDepthsAt + 1; i < bytes.size(); i += 2) bytes[i] = uint8_t(random() % 14);
    const kernels::Camera left{260, 270, 80.3F, 63.6F, {0.06F, 0.01F}, {0, -0.96F, -0.28F}};
    const kernels::Camera right{250, 250, 99.7F, 58.2F};
    frame_samples = {
        {left, kWidth, kHeight, kernels::Canvas::whole(kWidth, kHeight)},
        {left, kWidth, kHeight, {0, 161, 16, 12, 144, 96, 0, 0, 144, 96, 0.8F}},
        {right, kWidth, kHeight, {19, kWidth, 9, 5, 162, 108, 26, 15, 210, 140, 1.17F}},
        {right, kWidth, kHeight, {0, 0, 0, 0, kWidth, kHeight, 39, 23, 253, 169, 1.4F}}};
    frame_samples[2].depths_at = kDepthsAt;
    for (FrameSample& frame_sample : frame_samples) {
      frame_sample.first_object = int(objects.size());
      frame_sample.objects = &frame_sample == &frame_samples[3] ? kSlots + 2 : kSlots - 1;
      for (int i = 0; i < frame_sample.objects; ++i) {
        const kernels::Point2 at{uniform(-5, kWidth + 5), uniform(0, kHeight)};
        const kernels::Point2 half{uniform(8, 40), uniform(10, 30)};
        const float truncation = std::array{0.F, 0.F, 0.F, 0.4F, 0.6F, -1.F, -1.F}.at(random() % 7);
        objects.push_back(
            {int(random() % kClasses),
             truncation,
             std::floor(float(random() % 7) / 2),
             0,
             {at.x - half.x, at.y - half.y, at.x + half.x, at.y + half.y},
             uniform(0.8F, 1.6F),
             uniform(0.5F, 1.5F),
             uniform(1, 3),
             frame_sample.camera.ray_through({at.x, at.y + half.y}) * uniform(1.8F, 12),
             uniform(-3, 5)});
      }
    }
  }

  Plane frame(const FrameSample& frame_sample) const {
    Plane plane{kWidth, kHeight};
    for (int i = 0; i < kWidth * kHeight; ++i) {
      const auto [y, x] = std::div(i, kWidth);
      double depth = INFINITY;
      for (const RoadObject& o :
           std::span(objects).subspan(frame_sample.first_object, frame_sample.objects)) {
        if (float(x) >= o.box.left && float(x) <= o.box.right && float(y) >= o.box.top &&
            float(y) <= o.box.bottom)
          depth = std::min(depth, nearest_face(frame_sample.camera, o, x, y));
      }
      const size_t at = i;
      if (frame_sample.depths_at >= 0)
        depth = bytes[kDepthsAt + 2 * at] / 256.0 + bytes[kDepthsAt + 2 * at + 1];
      plane.at(x, y) = {double(bytes[3 * at]), double(bytes[3 * at + 1]), double(bytes[3 * at + 2]),
                        std::isinf(depth) ? 0 : depth};
    }
    return plane;
  }

  Plane canvas(const FrameSample& frame_sample) const {
    const kernels::Canvas& c = frame_sample.canvas;
    Plane source = frame(frame_sample);
    for (int y = 0; y < kHeight && c.mirrors(); ++y) {
      auto* row = &source.at(0, y);
      std::reverse(row + c.mirror_first, row + c.mirror_end);
      std::fill(row, row + c.mirror_first, std::array<double, 4>{});
      std::fill(row + c.mirror_end, row + kWidth, std::array<double, 4>{});
    }
    Plane result{c.width, c.height};
    for (int y = 0; y < c.crop_height; ++y)
      std::copy_n(&source.at(c.crop_left, c.crop_top + y), c.crop_width,
                  &result.at(c.paste_left, c.paste_top + y));
    return result;
  }
};

struct Target {
  std::array<double, 24> fields{};
  std::array<double, 2> slot{-1, 0};
  std::array<double, 4> box{};

  bool has_peak() const { return fields[23] >= 0; }
};

double normalised(const FrameSample& frame_sample, double depth, double slope) {
  const kernels::Camera& c = frame_sample.camera;
  const double pitch = std::atan(double{c.up.z} / c.up.y);
  return frame_sample.canvas.zoom * depth * std::hypot(1.0 / c.fx, 1.0 / c.fy) / 1.41421356 /
         (std::cos(pitch) - slope * std::sin(pitch));
}

Target target_of(const Scene& scene, int64_t slot, bool from_3d_centre = false) {
  const FrameSample& frame_sample = scene.frame_samples[slot / kSlots];
  Target target;
  target.fields[23] = -1;
  if (slot % kSlots >= frame_sample.objects) return target;
  const RoadObject& o = scene.objects[frame_sample.first_object + slot % kSlots];
  const kernels::Camera& camera = frame_sample.camera;
  const kernels::Canvas& c = frame_sample.canvas;
  std::array<double, 4> box{o.box.left, o.box.top, o.box.right, o.box.bottom};
  const auto share_in = [&](double left, double top, double right, double bottom) {
    return std::max(std::min(box[2], right) - std::max(box[0], left), 0.0) *
           std::max(std::min(box[3], bottom) - std::max(box[1], top), 0.0) / o.box.area();
  };
  double x = o.foot.x + camera.origin.x;
  const double y = o.foot.y + camera.origin.y + camera.up.y * o.height / 2;
  const double z = o.foot.z + camera.up.z * o.height / 2;
  double yaw = o.yaw;
  double u = (box[0] + box[2]) / 2;
  if (c.mirrors()) {
    if (share_in(c.mirror_first, 0, c.mirror_end, kHeight) < 0.3) return target;
    const double m = c.mirror_first == 0 ? 2 * camera.cx : float(c.mirror_first + kWidth);
    box = {m - box[2], box[1], m - box[0], box[3]};
    x = -x, yaw = kPi - yaw, u = 2 * camera.cx - u;
  }
  if (c.crop_width < kWidth && share_in(c.crop_left, c.crop_top, c.crop_left + c.crop_width,
                                        c.crop_top + c.crop_height) < 0.3)
    return target;
  for (int i = 0; i < 4; ++i)
    box[i] += i % 2 == 0 ? c.paste_left - c.crop_left : c.paste_top - c.crop_top;

  const double kx = 32.0 / c.width;
  const double ky = 24.0 / c.height;
  const std::array centre{kx * (box[0] + box[2]) / 2, ky * (box[1] + box[3]) / 2};
  const std::array projected{kx * (camera.fx * x / z + c.zoom * camera.cx),
                             ky * (camera.fy * y / z + c.zoom * camera.cy)};
  const double qx = std::trunc((from_3d_centre ? projected : centre)[0]);
  const double qy = std::trunc((from_3d_centre ? projected : centre)[1]);
  if (o.class_id == 2 || c.zoom * z < 2 || qx < 0 || qy < 0 || qx >= 32 || qy >= 24) return target;
  if (o.truncation != -1 && (o.box.height() + 1 < 25 || o.truncation > 0.5 || o.occlusion > 2))
    return target;

  const double w = kx * (box[2] - box[0]);
  const double h = ky * (box[3] - box[1]);
  const double beta =
      std::fmod(yaw - std::atan2(u - camera.cx, camera.fx) + kPi / 12 + 4 * kPi, 2 * kPi);
  const double heading = std::floor(beta / (kPi / 6));
  target.fields = {centre[0] - qx,
                   centre[1] - qy,
                   w,
                   h,
                   projected[0] - qx,
                   projected[1] - qy,
                   o.height,
                   o.width,
                   o.length,
                   heading,
                   beta - (heading + 0.5) * kPi / 6,
                   z};
  for (int bin = 0; bin < 3; ++bin) {
    const double depth = normalised(frame_sample, z, y / z);
    target.fields[12 + bin] = (bin == 0 || depth > kParams.bins.nearest[bin] / 2800) &&
                              depth < kParams.bins.farthest[bin] / 2250;
  }
  std::ranges::copy(
      std::array{qx, qy, double(o.class_id),
                 std::trunc(std::sqrt(0.49 * (w + h) * (w + h) + 0.84 * w * h) - 0.7 * (w + h))},
      &target.fields[20]);
  if (o.occlusion <= 2) target.slot = {32 * qy + qx, double(o.class_id)};
  target.box = box;
  return target;
}

reference::Tensor depth_targets(const Scene& scene) {
  reference::Tensor result({int64_t{kSamples} * kSlots, 49, 3, 3});
  for (int64_t sample = 0; sample < kSamples; ++sample) {
    const FrameSample& frame_sample = scene.frame_samples[sample];
    Plane canvas = scene.canvas(frame_sample);
    for (int64_t slot = sample * kSlots; slot < (sample + 1) * kSlots; ++slot) {
      const Target target = target_of(scene, slot);
      for (int i = 0; i < 49 * 3 && target.has_peak(); ++i) {
        const auto [point, bin] = std::div(i, 3);
        const auto sampled = [&](int axis, int j, int pixels) {
          const auto start = int(target.box[axis]);
          const int size = int(target.box[axis + 2]) - start;
          return std::min(start + std::min(int(std::nearbyint((j + 0.5) * size / 7)), size - 1),
                          pixels - 1);
        };
        const int x = sampled(0, point % 7, canvas.width);
        const int y = sampled(1, point / 7, canvas.height);
        const double depth = x < 0 || y < 0 ? 0 : canvas.at(x, y)[3];
        if (depth <= 0 || std::abs(depth - target.fields[11]) >= 3 || target.fields[12 + bin] == 0)
          continue;
        const double low = (kParams.bins.nearest[bin] - 4.5) / 2800;
        const double row = y + frame_sample.canvas.crop_top - frame_sample.canvas.paste_top;
        std::ranges::copy(
            std::array{(normalised(frame_sample, depth,
                                   (row - frame_sample.camera.cy) / frame_sample.camera.fy) -
                        low) /
                           ((kParams.bins.farthest[bin] + 4.5) / 2250 - low),
                       target.fields[11] - depth, 1.0},
            &result.values[result.index({slot, point, bin, 0})]);
      }
    }
  }
  return result;
}

// Sizes whose weights are exact, so that both round each byte the same way.
reference::Tensor warped(const Scene& scene, int height, int width) {
  std::vector<Plane> canvases;
  canvases.reserve(kSamples);
  for (const FrameSample& frame_sample : scene.frame_samples)
    canvases.push_back(scene.canvas(frame_sample));
  return tabulate({kSamples, 1, height, width, 3}, [&](const Shape& at) {
    Plane& canvas = canvases[at[0]];
    const double y =
        std::clamp((double(at[2]) + 0.5) * canvas.height / height - 0.5, 0.0, canvas.height - 1.0);
    const double x =
        std::clamp((double(at[3]) + 0.5) * canvas.width / width - 0.5, 0.0, canvas.width - 1.0);
    const auto row = [&](double r) {
      return std::lerp(canvas.at(int(x), int(r))[2 - at[4]],
                       canvas.at(int(std::ceil(x)), int(r))[2 - at[4]], x - std::floor(x));
    };
    const double value = std::nearbyint(std::lerp(row(y), row(std::ceil(y)), y - std::floor(y)));
    return (value / 255 - std::array{0.485, 0.456, 0.406}.at(at[4])) /
           std::array{0.229, 0.224, 0.225}.at(at[4]);
  });
}

}  // namespace frame_ops

std::vector<OpCase> frame_rows() {
  using namespace frame_ops;
  static const Scene scene;
  const std::vector<OpInput> inputs{
      {HostTensor::of(scene.frame_samples, ops::frame_samples_type(kSamples).shape)},
      {HostTensor::of(scene.objects)},
      {HostTensor::of(scene.bytes)}};
  const auto placed = [](In x, bool from_3d_centre = false) {
    kernels::TargetParams params = kParams;
    params.from_3d_centre = from_3d_centre;
    return emit(ops::PlaceObjects{params}, x[0], x[1]);
  };
  const auto warp = [](In x, DType dtype) {
    return emit(ops::WarpFrames{dtype, 16, 256}, x[0], x[2]);
  };
  std::vector<OpCase> rows;
  const auto add = [&](const std::string& name, const auto& build, const auto& expected) {
    rows.push_back({name, inputs, build, expected});
  };
  add("warp_frames", warp, [](Ref) { return warped(scene, 16, 256); });
  add(
      "views",
      [=](In x, DType dtype) {
        return emit(ops::ExtraResult{ops::views_type(kSamples)}, warp(x, dtype));
      },
      [](Ref) {
        return tabulate({kSamples, 15}, [](const Shape& at) {
          const FrameSample& frame_sample = scene.frame_samples[at[0]];
          if (at[1] < 9)
            return double{same_bits<std::array<float, 9>>(frame_sample.camera).at(at[1])};
          const kernels::Canvas& c = frame_sample.canvas;
          const int x = c.crop_left - c.paste_left + c.width / 2;
          const int y = c.crop_top - c.paste_top + c.height / 2;
          return std::array<double, 6>{kWidth,
                                       kHeight,
                                       x - c.width / 2.0,
                                       y - c.height / 2.0,
                                       x + c.width / 2.0,
                                       y + c.height / 2.0}
              .at(at[1] - 9);
        });
      });
  for (const bool from_3d : {false, true}) {
    add(
        from_3d ? "place_objects_by_3d_centre" : "place_objects",
        [=](In x, DType) { return placed(x, from_3d); },
        [=](Ref) {
          return tabulate({kSamples, kSlots, 24}, [&](const Shape& at) {
            return target_of(scene, at[0] * kSlots + at[1], from_3d).fields.at(at[2]);
          });
        });
  }
  add(
      "filled_slots",
      [=](In x, DType) {
        return emit(ops::ExtraResult{ops::slots_type(kSamples, kSlots)}, placed(x));
      },
      [](Ref) {
        return tabulate({kSamples, kSlots, 2}, [](const Shape& at) {
          return target_of(scene, at[0] * kSlots + at[1]).slot.at(at[2]);
        });
      });
  add(
      "peak_targets",
      [=](In x, DType) { return emit(ops::HeatmapTargets{kParams.grid, kClasses}, placed(x)); },
      [](Ref) {
        reference::Tensor heat({kSamples, 1, 24, 32, kClasses});
        for (int slot = 0; slot < kSamples * kSlots; ++slot) {
          const auto fields = target_of(scene, slot).fields;
          const auto [qx, qy, kind, radius] =
              std::array{int(fields[20]), int(fields[21]), int(fields[22]), int(fields[23])};
          for (int y = std::max(qy - radius, 0); y <= std::min(qy + radius, 23); ++y) {
            for (int x = std::max(qx - radius, 0); x <= std::min(qx + radius, 31); ++x) {
              Real& cell = heat.values[heat.index({slot / kSlots, 0, y, x, kind})];
              cell = std::max(
                  cell.value(),
                  std::exp(-std::pow(std::hypot(x - qx, y - qy) / ((2 * radius + 1) / 6.0), 2) /
                           2));
            }
          }
        }
        return heat;
      });
  add(
      "depth_targets",
      [=](In x, DType) { return emit(ops::DepthTargets{kParams}, placed(x), x[0], x[1], x[2]); },
      [](Ref) { return depth_targets(scene); });
  return rows;
}

}  // namespace ingot::test
