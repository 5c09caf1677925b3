#pragma once

#include "kernels/detection/targets.h"

namespace ingot::kernels {

struct PlaceObjectsWorker : WorkerBase<PlaceObjects> {
  using WorkerBase::WorkerBase;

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
        slot = {int(target.cell.y) * k.params.grid.width + int(target.cell.x),
                object.label.class_id};
    }
    k.targets[index] = target;
    if (k.slots) k.slots[index] = slot;
  }
};

template <class T>
void run(auto& on, const PlaceObjects& k) {
  map_planes<PlaceObjectsWorker>(on, k, 1, k.params.grid.all_slots());
}

struct HeatmapTargetsWorker : WorkerBase<HeatmapTargets> {
  using WorkerBase::WorkerBase;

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
        if (float(channel + i) == target.class_id) heat[i] = fmaxf(heat[i], value);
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
