#pragma once

#include "kernels/segmentation/geodesic.h"

namespace ingot::kernels {

struct GeodesicPass : Geodesic {
  static constexpr int kOffsets = 13;

  // The neighbours that the forward scan reads. The backward scan is the forward scan of the
  // mirrored volume.
  HOST_DEVICE static constexpr Index3 offset(int i) {
    if (i == kOffsets - 1) return {-1, 0, 0};
    return {i / 4 - 1, i % 4 == 3 ? 0 : -1, i % 4 == 3 ? -1 : i % 4 - 1};
  }

  int* has_source;
  std::array<float, kOffsets> lengths = {};
  Index3 extent = {};   // as (d, h, w)
  Index3 strides = {};  // negative in the backward scan
  int origin = 0;
  Index3 boxes = {};
  int front = 0;
};

struct GeodesicStartWorker {
  using Sum = DoubleSum;
  const GeodesicPass& k;
  int map;

  HOST_DEVICE GeodesicStartWorker(const GeodesicPass& pass, int plane) : k(pass), map(plane) {}
  HOST_DEVICE Sum operator()(int64_t voxel) const {
    const int64_t at = map * volume(k.size) + voxel;
    k.distances[at] = k.sources[at] ? 0 : 1e10F;
    return {double(k.sources[at])};
  }
  HOST_DEVICE void finish(const Sum& sources) const { k.has_source[map] = sources.value > 0; }
};

struct GeodesicWithoutSourceWorker {
  float* map;
  const float* image;
  bool active;

  HOST_DEVICE GeodesicWithoutSourceWorker(const GeodesicPass& k, int plane)
      : map(k.distances + plane * volume(k.size)), image(k.image), active(!k.has_source[plane]) {}
  HOST_DEVICE void operator()(int64_t voxel) const { map[voxel] = image[voxel]; }
};

// The first phase loads the box and its halo into shared memory. Thread (u, v) then steps along t.
struct GeodesicBoxWorker {
  static constexpr int kU = 8, kV = 16, kT = 16;
  static constexpr int kBeforeU = 1, kBeforeV = 2, kBeforeT = 4;
  static constexpr int kStagedU = kU + 2, kStagedV = kV + 3, kStagedT = kT + 6;
  static constexpr int kCells = kStagedU * kStagedV * kStagedT;
  static constexpr int kThreads = kU * kV;
  static constexpr int kPhases = 1 + (kU + kV + kT - 2);
  struct Shared {
    float distance[kCells];
    float intensity[kCells];
  };

  const GeodesicPass& k;
  float* map;
  int first_u, first_v, first_t;
  bool active;

  HOST_DEVICE GeodesicBoxWorker(const GeodesicPass& pass, int block) : k(pass) {
    const auto [plane, box_u, box_v] = unflatten(block, {k.maps, k.boxes[0], k.boxes[1]});
    map = k.distances + plane * volume(k.size);
    first_u = box_u * kU, first_v = box_v * kV, first_t = (k.front - box_u - box_v) * kT;
    const int first_h = first_v - first_u;
    const int first_w = first_t - first_v - first_u;
    active = first_h + kV > 0 && first_h - kU + 1 < k.extent[1] && first_w + kT > 0 &&
             first_w - kU - kV + 2 < k.extent[2] && k.has_source[plane];
  }

  HOST_DEVICE static constexpr int cell(int u, int v, int t) {
    return ((u + kBeforeU) * kStagedV + v + kBeforeV) * kStagedT + t + kBeforeT;
  }
  // Returns the voxel's index, or -1 outside the volume.
  HOST_DEVICE int voxel(int u, int v, int t) const {
    u += first_u, v += first_v, t += first_t;
    const Index3 at{u, v - u, t - v - u};
    if (!contains(k.extent, at)) return -1;
    return k.origin + at[0] * k.strides[0] + at[1] * k.strides[1] + at[2] * k.strides[2];
  }

  HOST_DEVICE void stage(int thread, Shared& shared) const {
    for (int i = thread; i < kCells; i += kThreads) {
      // Neighbouring threads follow d, which is the fastest axis in DeepIGeoS's tensors.
      const int d = i % kStagedU;
      const int u = d - kBeforeU;
      const int v = (i / kStagedU + d) % kStagedV - kBeforeV;
      const int t = (i / (kStagedU * kStagedV) + 2 * d) % kStagedT - kBeforeT;
      // No voxel reads these corners of the halo, and another block may be writing them.
      const bool foreign = (u < 0 || v < 0 || t < 0) && (u >= kU || v >= kV || t >= kT);
      const int at = foreign ? -1 : voxel(u, v, t);
      shared.distance[cell(u, v, t)] = at < 0 ? INFINITY : map[at];
      shared.intensity[cell(u, v, t)] = at < 0 ? 0 : k.image[at];
    }
  }

  template <bool OnlyIntensity>
  HOST_DEVICE float relaxed(int here, const Shared& shared) const {
    const float lambda = k.params.lambda;
    float best = shared.distance[here];
    UNROLL
    for (int i = 0; i < GeodesicPass::kOffsets; ++i) {
      const auto [d, h, w] = GeodesicPass::offset(i);
      const int there = here + cell(d, d + h, 2 * d + h + w) - cell(0, 0, 0);
      const float change = fabsf(shared.intensity[here] - shared.intensity[there]) + 1e-5F;
      const float rate = OnlyIntensity ? change : change / ((1 - lambda) * change + lambda);
      const float through = shared.distance[there] + k.lengths[i] * rate;
      best = through < best ? through : best;
    }
    return best;
  }

  HOST_DEVICE void operator()(int phase, int thread, Shared& shared) const {
    if (phase == 0) return stage(thread, shared);
    const int u = thread / kV;
    const int v = thread % kV;
    const int t = phase - 1 - u - v;
    const int at = t >= 0 && t < kT ? voxel(u, v, t) : -1;
    if (at < 0) return;
    const int here = cell(u, v, t);
    const float best =
        k.params.lambda == 1 ? relaxed<true>(here, shared) : relaxed<false>(here, shared);
    if (best < shared.distance[here]) map[at] = shared.distance[here] = best;
  }
};

template <class T>
void run(auto& on, const Geodesic& k) {
  using Box = GeodesicBoxWorker;
  GeodesicPass pass{k, on.template scratch<int>(k.maps)};
  for (int a = 0; a < 3; ++a) {
    pass.extent[a] = k.size[k.params.axes[a]];
    pass.strides[a] = std::array{k.size[1] * k.size[2], k.size[2], 1}[k.params.axes[a]];
  }
  for (int i = 0; i < GeodesicPass::kOffsets; ++i) {
    const auto [d, h, w] = GeodesicPass::offset(i);
    const auto& spacing = k.params.spacing;
    pass.lengths[i] =
        std::hypot(float(d) * spacing[0], float(h) * spacing[1], float(w) * spacing[2]);
  }
  const auto [d, h, w] = pass.extent;
  pass.boxes = {ceil_div(d, Box::kU), ceil_div(d + h - 1, Box::kV),
                ceil_div(2 * d + h + w - 3, Box::kT)};

  reduce_planes<GeodesicStartWorker>(on, pass, k.maps, volume(k.size));
  map_planes<GeodesicWithoutSourceWorker>(on, pass, k.maps, volume(k.size));
  const int fronts = pass.boxes[0] + pass.boxes[1] + pass.boxes[2] - 2;
  for (int direction = 0; direction < 2 * k.params.iterations; ++direction) {
    for (pass.front = 0; pass.front < fronts; ++pass.front) {
      map_blocks<Box>(on, pass, k.maps * pass.boxes[0] * pass.boxes[1]);
    }
    pass.origin = int(volume(k.size)) - 1 - pass.origin;
    for (int& stride : pass.strides) stride = -stride;
  }
}

}  // namespace ingot::kernels
