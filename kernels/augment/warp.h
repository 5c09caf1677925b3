// Reads a step's samples from a store of equally sized volumes. Elastic deformation, rotation,
// scaling and mirroring together cost one cubic interpolation, which is skipped for a sample that
// is at most mirrored.
#pragma once

#include <algorithm>

#include "kernels/core/interpolation.h"
#include "kernels/core/random.h"
#include "kernels/core/skeletons.h"
#include "kernels/core/splines.h"

namespace ingot::kernels {

struct WarpParams {
  uint64_t seed = 0;
  int first_sample = 0;  // this rank's first sample in the global batch
  bool in_plane = true;  // apply the same 2D warp to every slice
  // The probability of each transform. `mirror` applies to each axis independently.
  float elastic = 0, rotation = 0, scale = 0, mirror = 0;
  float largest_strength = 0;  // of the elastic field
  float largest_angle = 0;
};

struct Warp {
  bool elastic, interpolated;
  unsigned mirror_axes;
  float smoothness, strength;
  Matrix3 matrix;

  HOST_DEVICE static Warp draw(const WarpParams& params, Random random) {
    Warp warp{random.chance(params.elastic),
              false,
              0,
              random.uniform(9, 13),
              random.uniform(0, params.largest_strength),
              {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}}};
    const bool rotated = random.chance(params.rotation);
    const bool scaled = random.chance(params.scale);
    const float factor = random.either_side_of_one(0.85F, 1.25F);
    UNROLL
    for (int a = 0; a < 3; ++a) {
      const float angle = random.uniform(-params.largest_angle, params.largest_angle);
      if (rotated && (a == 0 || !params.in_plane)) rotate(warp.matrix, a, angle);
    }
    UNROLL
    for (int a = 0; a < 3; ++a) {
      if (a == 0 && params.in_plane) continue;
      if (random.chance(params.mirror)) warp.mirror_axes |= 1U << a;
      UNROLL
      for (float& entry : warp.matrix[a]) entry *= scaled ? factor : 1;
    }
    warp.interpolated = warp.elastic || rotated || scaled;
    return warp;
  }
};

struct WarpSamples {
  static constexpr std::string_view name = "warp_samples";
  WarpParams params;
  int samples;
  Index3 size;
  int listed_steps;
  float* images;
  int16_t* labels;
  const float* stored_images;
  const uint8_t* stored_labels;
  const int32_t* slots;  // [listed_steps, samples] indices into the store; the list repeats
  const int64_t* step;

  HOST_DEVICE Index3 field_size() const {
    return {params.in_plane ? 1 : size[0], size[1], size[2]};
  }
  HOST_DEVICE int64_t first_stored(int sample) const {
    return slots[*step % listed_steps * samples + sample] * volume(size);
  }
};

struct WarpPass : WarpSamples {
  Warp* warps;
  const float* field = nullptr;  // [samples, 3, field_size]
  const float* from = nullptr;
  float* to = nullptr;
  int axis = 0;
};

struct SampleWarpWorker : WorkerBase<WarpPass> {
  using WorkerBase::WorkerBase;

  HOST_DEVICE void operator()(int64_t sample) const {
    k.warps[sample] = Warp::draw(
        k.params, Random(k.params.seed, *k.step, k.params.first_sample + int(sample), Use::warp));
  }
};

// One component of one sample's elastic field.
struct FieldPlane {
  const WarpPass& k;
  int sample, component;
  int64_t first;
  bool active;

  HOST_DEVICE FieldPlane(const WarpPass& pass, int plane)
      : k(pass),
        sample(plane / 3),
        component(plane % 3),
        first(plane * volume(k.field_size())),
        active(k.warps[sample].elastic && (component > 0 || !k.params.in_plane)) {}
};

struct FieldNoiseWorker : FieldPlane {
  using FieldPlane::FieldPlane;

  HOST_DEVICE void operator()(int64_t i) const {
    const Random random(k.params.seed, *k.step, k.params.first_sample + sample, Use::warp,
                        1 + component);
    k.to[first + i] = 2 * random.uniform_at(i) - 1;
  }
};

// Smooths the field with a Gaussian along one axis, with zero padding.
struct SmoothFieldWorker : FieldPlane {
  using FieldPlane::FieldPlane;

  HOST_DEVICE void operator()(int64_t i) const {
    const Line line(k.field_size(), k.axis, i);
    const float sigma = k.warps[sample].smoothness;
    const int radius = int(lroundf(4 * sigma));
    float sum = 0;
    float total = 0;
    for (int d = -radius; d <= radius; ++d) {
      const float weight = expf(float(d * d) * (-0.5F / (sigma * sigma)));
      total += weight;
      if (unsigned(line.at + d) < unsigned(line.length))
        sum += weight * k.from[first + line.voxel(line.at + d)];
    }
    k.to[first + i] = sum / total;
  }
};

// Computes the spline coefficients along one axis. If `from` is null, it reads the stored images.
struct FitSplineWorker {
  const WarpPass& k;
  const float* from;
  float* to;
  bool active;

  HOST_DEVICE FitSplineWorker(const WarpPass& pass, int sample)
      : k(pass),
        from(k.from ? k.from + sample * volume(k.size) : k.stored_images + k.first_stored(sample)),
        to(k.to + sample * volume(k.size)),
        active(k.warps[sample].interpolated) {}
  HOST_DEVICE void operator()(int64_t i) const {
    const Line line(k.size, k.axis, i);
    to[i] = spline_coefficient(line.at,
                               [&](int at) { return from[line.voxel(reflect(at, line.length))]; });
  }
};

struct WarpWorker {
  const WarpPass& k;
  int sample;
  Warp warp;
  int64_t first, first_stored;

  HOST_DEVICE WarpWorker(const WarpPass& pass, int index)
      : k(pass),
        sample(index),
        warp(k.warps[sample]),
        first(sample * volume(k.size)),
        first_stored(k.first_stored(sample)) {}

  HOST_DEVICE Point3 source_of(const Index3& at) const {
    Point3 point = about_centres(warp.matrix, at, k.size, k.size);
    const int64_t within = flatten({k.params.in_plane ? 0 : at[0], at[1], at[2]}, k.field_size());
    UNROLL
    for (int b = 0; b < 3; ++b) {
      if (!warp.elastic || (b == 0 && k.params.in_plane)) continue;
      const float shift =
          warp.strength * k.field[(3 * sample + b) * volume(k.field_size()) + within];
      UNROLL
      for (int a = 0; a < 3; ++a) point[a] += warp.matrix[a][b] * shift;
    }
    return point;
  }
  HOST_DEVICE float in_slice(int slice, const Point3& point) const {
    const std::array<float, 4> down = spline_weights(point[1] - floorf(point[1]));
    const std::array<float, 4> across = spline_weights(point[2] - floorf(point[2]));
    float sum = 0;
    UNROLL
    for (int i = 0; i < 4; ++i) {
      const float* row =
          k.from + first + flatten({slice, reflect(int(point[1]) - 1 + i, k.size[1]), 0}, k.size);
      UNROLL
      for (int j = 0; j < 4; ++j)
        sum += down[i] * across[j] * row[reflect(int(point[2]) - 1 + j, k.size[2])];
    }
    return sum;
  }
  HOST_DEVICE float image_at(const Point3& point) const {
    if (k.params.in_plane) return in_slice(int(point[0]), point);
    const std::array<float, 4> deep = spline_weights(point[0] - floorf(point[0]));
    float sum = 0;
    NO_UNROLL
    for (int i = 0; i < 4; ++i)
      sum += deep[i] * in_slice(reflect(int(point[0]) - 1 + i, k.size[0]), point);
    return sum;
  }
  // Returns the highest class whose interpolated one-hot value is at least 0.5.
  HOST_DEVICE int label_at(const Point3& point) const {
    const Neighbours around(point);
    std::array<int, Neighbours::kCount> votes;
    UNROLL
    for (int corner = 0; corner < Neighbours::kCount; ++corner) {
      const Index3 at = around.at(corner);
      votes[corner] =
          contains(k.size, at) ? k.stored_labels[first_stored + flatten(at, k.size)] : 0;
    }
    int winner = 0;
    UNROLL
    for (int corner = 0; corner < Neighbours::kCount; ++corner) {
      if (votes[corner] <= winner) continue;
      float share = 0;
      UNROLL
      for (int other = 0; other < Neighbours::kCount; ++other)
        share += votes[other] == votes[corner] ? around.weight(other) : 0;
      if (share >= 0.5F) winner = votes[corner];
    }
    return winner;
  }

  HOST_DEVICE void operator()(int64_t i) const {
    const Index3 at = mirrored(unflatten(i, k.size), k.size, warp.mirror_axes);
    if (!warp.interpolated) {
      k.images[first + i] = k.stored_images[first_stored + flatten(at, k.size)];
      k.labels[first + i] = k.stored_labels[first_stored + flatten(at, k.size)];
      return;
    }
    const Point3 point = source_of(at);
    bool inside = true;
    UNROLL
    for (int a = 0; a < 3; ++a)
      inside = inside && point[a] >= 0 && point[a] <= float(k.size[a] - 1);
    k.images[first + i] = inside ? image_at(point) : 0;
    k.labels[first + i] = int16_t(inside ? label_at(point) : 0);
  }
};

// Runs the worker along each warped axis, alternating between two buffers. The input is
// `pass.from`, which must not be the second buffer, and `pass.from` is left pointing at the result.
template <class Worker>
void filter_axes(auto& on, WarpPass& pass, std::array<float*, 2> buffers, int planes,
                 int64_t voxels) {
  for (pass.axis = pass.params.in_plane ? 1 : 0; pass.axis < 3; ++pass.axis) {
    std::swap(buffers[0], buffers[1]);
    pass.to = buffers[0];
    map_planes<Worker>(on, pass, planes, voxels);
    pass.from = pass.to;
  }
}

template <class T>
void run(auto& on, const WarpSamples& k) {
  const auto two_buffers = [&](int64_t count) {
    return std::array{on.template scratch<float>(count), on.template scratch<float>(count)};
  };
  WarpPass pass{k, on.template scratch<Warp>(k.samples)};
  map_planes<SampleWarpWorker>(on, pass, 1, k.samples);

  const int64_t field_voxels = volume(k.field_size());
  const std::array<float*, 2> fields = two_buffers(3 * field_voxels * k.samples);
  pass.from = pass.to = fields[0];
  map_planes<FieldNoiseWorker>(on, pass, 3 * k.samples, field_voxels);
  filter_axes<SmoothFieldWorker>(on, pass, fields, 3 * k.samples, field_voxels);
  pass.field = pass.from;

  pass.from = nullptr;
  filter_axes<FitSplineWorker>(on, pass, two_buffers(k.samples * volume(k.size)), k.samples,
                               volume(k.size));
  map_planes<WarpWorker>(on, pass, k.samples, volume(k.size));
}

}  // namespace ingot::kernels
