// From a frame's labels to what the heads should say of its canvas.
#pragma once

#include "kernels/detection/frames.h"
#include "kernels/detection/heads.h"

namespace ingot::kernels {

struct TargetParams {
  static constexpr float kNearest = 2, kFarthest = 180;  // in metres, after the zoom
  static constexpr float kShortest = 25;                 // in the frame's pixels

  SlotGrid grid;
  DepthBins bins;
  uint32_t trained_kinds = ~0U;  // a bit for each
  bool from_3d_centre = false;   // an object's cell; otherwise that of its 2D box's centre
};

// All floats, so that it is a row of a tensor.
struct SlotTarget {
  std::array<float, RegionInputs::kChannels> box;
  std::array<float, HeadChannels::kHeading> attributes;  // the offset, and the size
  float heading, residual;
  float depth;
  std::array<float, DepthBins::kMost> in_bin;
  Point2 cell;  // these three are for the heat map
  float kind;
  float radius;  // negative if it has no peak
};

// Of one point of a region, in one bin.
struct DepthTarget {
  float surface, inward;
  float counts;  // 1 or 0
};

// One label on one canvas. The host asks it too, to redraw a sample that has no objects.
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
    if (!shown || (params.trained_kinds >> label.kind & 1U) == 0 ||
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
        float(label.kind),
        fmaxf(truncf(sqrtf(0.49F * (w + h) * (w + h) + 0.84F * w * h) - 0.7F * (w + h)), 0)};
    const float depth = normalised(centre.z, centre.y / centre.z);
    UNROLL
    for (int bin = 0; bin < DepthBins::kMost; ++bin)
      result.in_bin[bin] = float(bin < params.bins.count && params.bins.holds(bin, depth));
    return result;
  }
};

// A frame's first labels fill its slots, in their order.
struct PlaceObjects {
  static constexpr std::string_view name = "place_objects";
  TargetParams params;
  SlotTarget* targets;
  Slot* slots;  // may be null
  const FrameSample* frame_samples;
  const RoadObject* objects;
};

struct PlaceObjectsWorker {
  const PlaceObjects& k;

  HOST_DEVICE PlaceObjectsWorker(const PlaceObjects& kernel, int /*plane*/) : k(kernel) {}
  HOST_DEVICE void operator()(int64_t index) const {
    const FrameSample& frame_sample = k.frame_samples[int(index) / k.params.grid.slots];
    const int line = int(index) % k.params.grid.slots;
    SlotTarget target{};
    target.radius = -1;
    Slot slot{-1, 0};
    if (line < frame_sample.objects) {
      const PlacedObject object(k.params, frame_sample,
                                k.objects[frame_sample.first_object + line]);
      if (object.has_peak()) target = object.target();
      if (object.fills_slot())
        slot = {int(target.cell.y) * k.params.grid.width + int(target.cell.x), object.label.kind};
    }
    k.targets[index] = target;
    if (k.slots) k.slots[index] = slot;
  }
};

template <class T>
void run(auto& on, const PlaceObjects& k) {
  map_planes<PlaceObjectsWorker>(on, k, 1, k.params.grid.all_slots());
}

// A Gaussian about each object's cell, in the channel of its class.
struct HeatmapTargets {
  static constexpr std::string_view name = "heatmap_targets";
  SlotGrid grid;
  int channels;
  Rows heat;
  const SlotTarget* targets;
};

struct HeatmapTargetsWorker {
  const HeatmapTargets& k;
  int sample, channel;

  HOST_DEVICE HeatmapTargetsWorker(const HeatmapTargets& kernel, int own_sample, int first)
      : k(kernel), sample(own_sample), channel(first) {}
  HOST_DEVICE Float8 load(int64_t row) const {
    const auto [own, y, x] = unflatten(row, {0, k.grid.height, k.grid.width});
    Float8 heat{};
    for (int slot = sample * k.grid.slots; slot < (sample + 1) * k.grid.slots; ++slot) {
      const SlotTarget& target = k.targets[slot];
      const Point2 away{float(x) - target.cell.x, float(y) - target.cell.y};
      if (fmaxf(fabsf(away.x), fabsf(away.y)) > target.radius) continue;
      const float stddev = (2 * target.radius + 1) / 6;
      const float value = expf(-(away.x * away.x + away.y * away.y) / (2 * stddev * stddev));
      UNROLL
      for (int i = 0; i < kChannelPack; ++i) {
        if (float(channel + i) == target.kind) heat[i] = fmaxf(heat[i], value);
      }
    }
    return heat;
  }
  HOST_DEVICE void store(int64_t row, const Float8& heat) const {
    Column<float>(k.heat, channel).store(row, heat);
  }
};

template <class T>
void run(auto& on, const HeatmapTargets& k) {
  map_channels<HeatmapTargetsWorker>(on, k, Extent{k.grid.samples, k.grid.cells(), k.channels});
}

// The depth of the surface at 7x7 pixels of each object's box. Where a frame has no depth map, just
// those pixels of one are made, from its 3D boxes.
struct DepthTargets {
  static constexpr std::string_view name = "depth_targets";
  static constexpr float kReach = 3;  // from its centre, for a surface to be the object's own

  TargetParams params;
  DepthTarget* depths;  // [slots, 49, bins]
  const SlotTarget* targets;
  const FrameSample* frame_samples;
  const RoadObject* objects;
  const uint8_t* bytes;
};

struct DepthTargetsWorker {
  const DepthTargets& k;
  int slot;
  const FrameSample& frame_sample;

  HOST_DEVICE DepthTargetsWorker(const DepthTargets& kernel, int plane)
      : k(kernel), slot(plane), frame_sample(k.frame_samples[plane / k.params.grid.slots]) {}

  HOST_DEVICE static int sampled(float low, float high, int index, int pixels) {
    const int size = int(high) - int(low);
    const auto ahead = int(rintf((float(index) + 0.5F) * float(size) / kRegionSide));
    return std::min(int(low) + std::min(ahead, size - 1), pixels - 1);
  }
  HOST_DEVICE float depth_at(int64_t source) const {
    if (source < 0) return 0;
    if (frame_sample.depths_at >= 0)
      return float(reinterpret_cast<const uint16_t*>(k.bytes + frame_sample.depths_at)[source]) /
             256;
    const auto [frame, row, column] =
        unflatten(source, {1, frame_sample.height, frame_sample.width});
    const Point2 pixel{float(column), float(row)};
    float nearest = 0;
    for (int i = 0; i < frame_sample.objects; ++i) {
      const RoadObject& object = k.objects[frame_sample.first_object + i];
      const auto [left, top, right, bottom] = object.box;
      if (pixel.x < left || pixel.x > right || pixel.y < top || pixel.y > bottom) continue;
      const float depth = frame_sample.camera.depth_of_hit(pixel, object);
      if (depth > 0 && (nearest == 0 || depth < nearest)) nearest = depth;
    }
    return nearest;
  }
  HOST_DEVICE void operator()(int64_t point) const {
    const DepthBins& bins = k.params.bins;
    DepthTarget* own = k.depths + (int64_t{slot} * kRegionBins + point) * bins.count;
    for (int bin = 0; bin < bins.count; ++bin) own[bin] = {};
    const SlotTarget& target = k.targets[slot];
    if (target.radius < 0) return;

    const PlacedObject object(k.params, frame_sample,
                              k.objects[frame_sample.first_object + slot % k.params.grid.slots]);
    const Rectangle& box = object.box;
    const int x = sampled(box.left, box.right, int(point) % kRegionSide, frame_sample.canvas.width);
    const int y =
        sampled(box.top, box.bottom, int(point) / kRegionSide, frame_sample.canvas.height);
    const float depth = depth_at(frame_sample.source_of(x, y));
    if (depth <= 0 || fabsf(depth - target.depth) >= DepthTargets::kReach) return;
    const auto row = float(y + frame_sample.canvas.crop_top - frame_sample.canvas.paste_top);
    const float surface = object.normalised(depth, frame_sample.camera.ray_through({0, row}).y);
    for (int bin = 0; bin < bins.count; ++bin) {
      if (target.in_bin[bin] > 0)
        own[bin] = {(surface - bins.lowest(bin)) / bins.span(bin), target.depth - depth, 1};
    }
  }
};

template <class T>
void run(auto& on, const DepthTargets& k) {
  map_planes<DepthTargetsWorker>(on, k, k.params.grid.all_slots(), kRegionBins);
}

}  // namespace ingot::kernels
