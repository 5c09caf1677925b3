// nnU-Net's intensity augmentations, in place on float planes [samples, channels, size]. A plane
// that is not chosen for a transform is not read. Every pass of a transform draws the same random
// numbers again, so they need not be stored.
#pragma once

#include <algorithm>

#include "kernels/core/interpolation.h"
#include "kernels/core/random.h"
#include "kernels/core/skeletons.h"

namespace ingot::kernels {

struct IntensityParams {
  Use transform;
  float probability;  // for each sample
  uint64_t seed;
  bool in_plane = false;  // the low-resolution transform keeps axis 0
  int first_sample = 0;   // this rank's first sample in the global batch
};

struct AugmentIntensity {
  static constexpr std::string_view name = "augment_intensity";
  IntensityParams params;
  int samples;
  int channels;
  Index3 size;
  float* planes;
  const int64_t* step;
};

struct Moments {
  double sum, squares;
  float lowest, highest;

  HOST_DEVICE static Moments identity() { return {0, 0, INFINITY, -INFINITY}; }
  HOST_DEVICE static Moments of(float value) {
    return {value, double{value} * value, value, value};
  }
  HOST_DEVICE void merge(const Moments& other) {
    sum += other.sum;
    squares += other.squares;
    lowest = std::min(lowest, other.lowest);
    highest = std::max(highest, other.highest);
  }
};

struct PlaneSummary {
  float mean, stddev, lowest, highest;
};

struct IntensityPass : AugmentIntensity {
  const float* from;
  float* to;
  int axis = 0;
  PlaneSummary* before = nullptr;
  PlaneSummary* after = nullptr;
};

// The base of every intensity worker. It decides whether the plane is chosen for the transform, and
// holds the random streams of the sample and of the plane.
struct ChosenPlane {
  const IntensityPass& k;
  int plane;
  const float* from;
  float* to;
  Random of_sample, random;
  bool active;

  HOST_DEVICE ChosenPlane(const IntensityPass& pass, int index)
      : k(pass),
        plane(index),
        from(k.from + plane * volume(k.size)),
        to(k.to + plane * volume(k.size)),
        of_sample(k.params.seed, *k.step, k.params.first_sample + plane / k.channels,
                  k.params.transform),
        random(k.params.seed, *k.step, k.params.first_sample + plane / k.channels,
               k.params.transform, 1 + plane % k.channels),
        active(of_sample.chance(k.params.probability)) {
    const Use use = k.params.transform;
    if (use == Use::blur || use == Use::low_resolution || use == Use::offset ||
        use == Use::round_blur || use == Use::spline_low_resolution) {
      active = active && random.chance(0.5F);
    }
  }
  HOST_DEVICE PlaneSummary summarise(const Moments& total) const {
    const auto count = double(volume(k.size));
    const double mean = total.sum / count;
    const double squared_error = std::max(total.squares - total.sum * mean, 0.0);
    return {float(mean), float(sqrt(squared_error / std::max(count - 1, 1.0))), total.lowest,
            total.highest};
  }
};

struct CopyPlaneWorker : ChosenPlane {
  using ChosenPlane::ChosenPlane;
  HOST_DEVICE void operator()(int64_t i) const { to[i] = from[i]; }
};

struct SummaryWorker : ChosenPlane {
  using Sum = Moments;
  using ChosenPlane::ChosenPlane;
  HOST_DEVICE Sum operator()(int64_t i) const { return Moments::of(from[i]); }
  HOST_DEVICE void finish(const Sum& total) const { k.before[plane] = summarise(total); }
};

struct NoiseWorker : ChosenPlane {
  using ChosenPlane::ChosenPlane;
  float stddev = of_sample.uniform(0, 0.1F);

  HOST_DEVICE void operator()(int64_t i) const { to[i] = from[i] + stddev * random.normal_at(i); }
};

struct GainWorker : ChosenPlane {
  using ChosenPlane::ChosenPlane;
  float gain = random.either_side_of_one(0.75F, 1.25F);

  HOST_DEVICE void operator()(int64_t i) const { to[i] = from[i] * gain; }
};

struct ContrastWorker : ChosenPlane {
  using ChosenPlane::ChosenPlane;
  float contrast = random.either_side_of_one(0.75F, 1.25F);

  HOST_DEVICE void operator()(int64_t i) const {
    const PlaneSummary& was = k.before[plane];
    to[i] = std::min(std::max((from[i] - was.mean) * contrast + was.mean, was.lowest), was.highest);
  }
};

// Returns one half of a normalised Gaussian filter, from the centre outwards.
template <int LargestRadius>
HOST_DEVICE std::array<float, LargestRadius + 1> gaussian_taps(float sigma, int radius) {
  std::array<float, LargestRadius + 1> taps;
  float total = -1;
  UNROLL
  for (int d = 0; d <= LargestRadius; ++d) {
    taps[d] = d <= radius ? expf(-float(d * d) / (2 * sigma * sigma)) : 0;
    total += 2 * taps[d];
  }
  UNROLL
  for (float& tap : taps) tap /= total;
  return taps;
}

// One axis of a Gaussian blur.
struct BlurWorker : ChosenPlane {
  static constexpr int kLargestRadius = 3;
  std::array<float, kLargestRadius + 1> taps;

  HOST_DEVICE BlurWorker(const IntensityPass& pass, int index) : ChosenPlane(pass, index) {
    float sigma = 0;
    for (int a = 0; a <= k.axis; ++a) sigma = random.uniform(0.5F, 1);
    const int radius = int(3 * sigma + 0.25F);  // a length of 6 sigma + 0.5, to the nearest odd
    taps = gaussian_taps<kLargestRadius>(sigma, radius);
  }
  HOST_DEVICE void operator()(int64_t i) const {
    const Line line(k.size, k.axis, i);
    float sum = 0;
    UNROLL
    for (int d = -kLargestRadius; d <= kLargestRadius; ++d)
      sum += taps[d < 0 ? -d : d] * from[line.voxel(reflect(line.at + d, line.length))];
    to[i] = sum;
  }
};

// Simulates low resolution by nearest-neighbour downsampling and trilinear upsampling. The small
// volume is never stored: each of its voxels is read from the original.
struct LowResolutionWorker : ChosenPlane {
  Index3 small;

  HOST_DEVICE LowResolutionWorker(const IntensityPass& pass, int index) : ChosenPlane(pass, index) {
    const float zoom = random.uniform(0.5F, 1);
    UNROLL
    for (int a = 0; a < 3; ++a) {
      const bool kept = k.params.in_plane && a == 0;
      small[a] = kept ? k.size[a] : std::max(1, int(rintf(float(k.size[a]) * zoom)));
    }
  }
  HOST_DEVICE void operator()(int64_t i) const {
    const Index3 at = unflatten(i, k.size);
    Point3 point;
    UNROLL
    for (int a = 0; a < 3; ++a) {
      point[a] = std::max((float(at[a]) + 0.5F) * float(small[a]) / float(k.size[a]) - 0.5F, 0.F);
    }
    const Neighbours around(point);
    float sum = 0;
    UNROLL
    for (int corner = 0; corner < Neighbours::kCount; ++corner) {
      Index3 source = around.at(corner);
      UNROLL
      for (int a = 0; a < 3; ++a) {
        source[a] = (2 * std::min(source[a], small[a] - 1) + 1) * k.size[a] / (2 * small[a]);
      }
      sum += around.weight(corner) * from[flatten(source, k.size)];
    }
    to[i] = sum;
  }
};

// The gamma curve over a plane's range. The inverted form applies it as if the image were negated.
struct GammaCurve : ChosenPlane {
  using ChosenPlane::ChosenPlane;
  float exponent = random.either_side_of_one(0.7F, 1.5F);

  HOST_DEVICE float bent(int64_t i) const {
    const PlaneSummary& was = k.before[plane];
    const float range = was.highest - was.lowest;
    const bool inverted = k.params.transform == Use::inverted_gamma;
    const float distance = inverted ? was.highest - from[i] : from[i] - was.lowest;
    return powf(distance / std::max(range, 1e-7F), exponent) * (inverted ? -range : range);
  }
};

struct GammaSummaryWorker : GammaCurve {
  using Sum = Moments;
  using GammaCurve::GammaCurve;
  HOST_DEVICE Sum operator()(int64_t i) const { return Moments::of(bent(i)); }
  HOST_DEVICE void finish(const Sum& total) const { k.after[plane] = summarise(total); }
};

struct GammaWorker : GammaCurve {
  using GammaCurve::GammaCurve;
  HOST_DEVICE void operator()(int64_t i) const {
    const PlaneSummary& was = k.before[plane];
    const PlaneSummary& now = k.after[plane];
    to[i] = (bent(i) - now.mean) * (was.stddev / std::max(now.stddev, 1e-7F)) + was.mean;
  }
};

// Runs an out-of-place worker along the axes from `first` to `last`, alternating between the planes
// and a scratch copy. The result ends up in the planes.
template <class Worker>
void along_axes(auto& on, IntensityPass pass, int first, int last) {
  const int planes = pass.samples * pass.channels;
  const int64_t voxels = volume(pass.size);
  std::array<float*, 2> buffers{pass.planes, on.template scratch<float>(planes * voxels)};
  for (pass.axis = first; pass.axis <= last; ++pass.axis, std::swap(buffers[0], buffers[1])) {
    pass.from = buffers[0], pass.to = buffers[1];
    map_planes<Worker>(on, pass, planes, voxels);
  }
  pass.from = buffers[0], pass.to = pass.planes;
  if (pass.from != pass.to) map_planes<CopyPlaneWorker>(on, pass, planes, voxels);
}

template <class T>
void run(auto& on, const AugmentIntensity& k) {
  const int planes = k.samples * k.channels;
  const int64_t voxels = volume(k.size);
  const auto summaries = [&] { return on.template scratch<PlaneSummary>(planes); };
  const IntensityPass in_place{k, k.planes, k.planes, 0, summaries(), summaries()};
  const Use transform = k.params.transform;
  if (transform == Use::noise) {
    map_planes<NoiseWorker>(on, in_place, planes, voxels);
  } else if (transform == Use::gain) {
    map_planes<GainWorker>(on, in_place, planes, voxels);
  } else if (transform == Use::contrast) {
    reduce_planes<SummaryWorker>(on, in_place, planes, voxels);
    map_planes<ContrastWorker>(on, in_place, planes, voxels);
  } else if (transform == Use::blur) {
    along_axes<BlurWorker>(on, in_place, 0, 2);
  } else if (transform == Use::low_resolution) {
    along_axes<LowResolutionWorker>(on, in_place, 0, 0);  // one pass resamples all three axes
  } else {
    reduce_planes<SummaryWorker>(on, in_place, planes, voxels);
    reduce_planes<GammaSummaryWorker>(on, in_place, planes, voxels);
    map_planes<GammaWorker>(on, in_place, planes, voxels);
  }
}

}  // namespace ingot::kernels
