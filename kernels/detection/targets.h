// Builds the heads' training targets from a frame's labels and its augmentation.
#pragma once

#include "kernels/detection/frames.h"
#include "kernels/detection/heads.h"

namespace ingot::kernels {

struct TargetParams {
  static constexpr float kNearest = 2, kFarthest = 180;  // in metres, after the zoom
  static constexpr float kShortest = 25;                 // in the frame's pixels

  SlotGrid grid;
  DepthBins bins;
  uint32_t trained_classes = ~0U;  // a bit for each class
  bool from_3d_centre = false;     // put an object's peak at its 3D centre, not its 2D one
};

// One slot's targets. Every field is a float, so that it can be a row of a tensor.
struct SlotTarget {
  std::array<float, RegionInputs::kChannels> box;
  std::array<float, HeadChannels::kHeading> attributes;  // the 3D centre's offset, and the 3D size
  float heading, residual;
  float depth;
  std::array<float, DepthBins::kMaxCount> in_bin;
  Point2 cell;  // `cell`, `class_id` and `radius` define the heat map's peak
  float class_id;
  float radius;  // negative if it has no peak
};

// The depth target of one point of a region, in one depth bin.
struct DepthTarget {
  float surface, inward;
  float counts;  // 1 if it contributes to the loss, otherwise 0
};

// A label, transformed onto its augmented canvas. The host uses it too, to draw a new augmentation
// for a sample that is left with no objects.
struct PlacedObject {
  const TargetParams& params;
  const FrameSample& frame_sample;
  const RoadObject& label;
  Rectangle box;  // on the canvas
  Position centre;
  float alpha;
  bool shown = true;

  HOST_DEVICE PlacedObject(const TargetParams& target_params, const FrameSample& own,
                           const RoadObject& object)
      : params(target_params),
        frame_sample(own),
        label(object),
        box(label.box),
        centre(frame_sample.camera.centre_of(label)),
        alpha(label.yaw - frame_sample.camera.ray_angle(box.centre().x)) {
    const Canvas& canvas = frame_sample.canvas;
    if (canvas.mirrors()) {
      keep_if_in(canvas.mirror_first, 0, canvas.mirror_end - canvas.mirror_first,
                 frame_sample.height);
      const float sum = canvas.mirror_first == 0 ? 2 * frame_sample.camera.cx
                                                 : float(canvas.mirror_first + frame_sample.width);
      box = {sum - box.right, box.top, sum - box.left, box.bottom};
      centre.x = -centre.x;
      alpha = kHalfTurn - alpha;
    }
    if (canvas.crop_width < frame_sample.width)
      keep_if_in(canvas.crop_left, canvas.crop_top, canvas.crop_width, canvas.crop_height);
    const auto dx = float(canvas.paste_left - canvas.crop_left);
    const auto dy = float(canvas.paste_top - canvas.crop_top);
    box = {box.left + dx, box.top + dy, box.right + dx, box.bottom + dy};
  }

  HOST_DEVICE void keep_if_in(int left, int top, int width, int height) {
    const Rectangle window{float(left), float(top), float(left + width), float(top + height)};
    shown = shown && box.area_inside(window) >= 0.3F * box.area();
  }
  HOST_DEVICE Point2 in_cells(const Point2& p) const {
    return {p.x * (float(params.grid.width) / float(frame_sample.canvas.width)),
            p.y * (float(params.grid.height) / float(frame_sample.canvas.height))};
  }
  HOST_DEVICE Point2 projected_centre() const {
    const Camera& camera = frame_sample.camera;
    return in_cells({camera.fx * centre.x / centre.z + frame_sample.canvas.zoom * camera.cx,
                     camera.fy * centre.y / centre.z + frame_sample.canvas.zoom * camera.cy});
  }
  HOST_DEVICE Point2 cell() const {
    const Point2 at = params.from_3d_centre ? projected_centre() : in_cells(box.centre());
    return {truncf(at.x), truncf(at.y)};
  }
  HOST_DEVICE float normalised(float depth, float slope) const {
    return frame_sample.canvas.zoom * depth * frame_sample.camera.inverse_focal() /
           frame_sample.camera.foreshortening(slope);
  }

  HOST_DEVICE bool has_peak() const {
    const float zoomed = frame_sample.canvas.zoom * centre.z;
    const bool faint = label.box.height() + 1 < TargetParams::kShortest ||
                       label.truncation > 0.5F || label.occlusion > 2;
    if (!shown || (params.trained_classes >> label.class_id & 1U) == 0 ||
        zoomed < TargetParams::kNearest || zoomed > TargetParams::kFarthest ||
        (faint && label.truncation != -1))
      return false;
    const Point2 at = cell();
    return at.x >= 0 && at.y >= 0 && at.x < float(params.grid.width) &&
           at.y < float(params.grid.height);
  }
  HOST_DEVICE bool fills_slot() const { return has_peak() && label.occlusion <= 2; }

  HOST_DEVICE SlotTarget target() const {
    const Point2 at = cell();
    const Point2 middle = in_cells(box.centre());
    const auto [w, h] = in_cells({box.width(), box.height()});
    const Point2 projected = projected_centre();
    const float turned = alpha + kHeadingStep / 2;
    const float steps = (turned - 2 * kHalfTurn * floorf(turned / (2 * kHalfTurn))) / kHeadingStep;
    const float heading = fminf(fmaxf(floorf(steps), 0), kHeadings - 1);
    SlotTarget result{
        {middle.x - at.x, middle.y - at.y, w, h},
        {projected.x - at.x, projected.y - at.y, label.height, label.width, label.length},
        heading,
        (steps - heading - 0.5F) * kHeadingStep,
        centre.z,
        {},
        at,
        float(label.class_id),
        fmaxf(truncf(sqrtf(0.49F * (w + h) * (w + h) + 0.84F * w * h) - 0.7F * (w + h)), 0)};
    const float depth = normalised(centre.z, centre.y / centre.z);
    UNROLL
    for (int bin = 0; bin < DepthBins::kMaxCount; ++bin)
      result.in_bin[bin] = float(bin < params.bins.count && params.bins.holds(bin, depth));
    return result;
  }
};

// Assigns a frame's first labels to its slots, in order, and writes their targets.
struct PlaceObjects {
  static constexpr std::string_view name = "place_objects";
  TargetParams params;
  SlotTarget* targets;
  Slot* slots;  // may be null
  const FrameSample* frame_samples;
  const RoadObject* objects;
};

// Draws a Gaussian around each object's cell, in the channel of its class.
struct HeatmapTargets {
  static constexpr std::string_view name = "heatmap_targets";
  SlotGrid grid;
  int channels;
  Rows heat;
  const SlotTarget* targets;
};

// Samples the surface depth at 7x7 pixels of each object's box. If a frame has no depth map, only
// those pixels are rendered, by casting rays at its 3D boxes.
struct DepthTargets {
  static constexpr std::string_view name = "depth_targets";
  static constexpr float kReach = 3;  // metres from the centre within which a surface counts

  TargetParams params;
  DepthTarget* depths;  // [slots, 49, bins]
  const SlotTarget* targets;
  const FrameSample* frame_samples;
  const RoadObject* objects;
  const uint8_t* bytes;
};

}  // namespace ingot::kernels
