// The intensity augmentations of batchgenerators 0.23, where they differ from those of intensity.h.
// With `in_plane`, each slice is a separate plane, with its own random draws and statistics.
#pragma once

#include "kernels/augment/intensity.h"
#include "kernels/core/splines.h"

namespace ingot::kernels {

struct AugmentSlices : AugmentIntensity {
  static constexpr std::string_view name = "augment_slices";
};

struct EvenGainWorker : ChosenPlane {
  using ChosenPlane::ChosenPlane;
  float gain = random.uniform(0.75F, 1.25F);

  HOST_DEVICE void operator()(int64_t i) const { to[i] = from[i] * gain; }
};

struct OffsetWorker : ChosenPlane {
  using ChosenPlane::ChosenPlane;
  float offset = 0.1F * random.normal();

  HOST_DEVICE void operator()(int64_t i) const { to[i] = from[i] + offset; }
};

// One axis of an isotropic Gaussian blur.
struct RoundBlurWorker : ChosenPlane {
  static constexpr int kLargestRadius = 4;
  std::array<float, kLargestRadius + 1> taps;

  HOST_DEVICE RoundBlurWorker(const IntensityPass& pass, int index) : ChosenPlane(pass, index) {
    const float sigma = random.uniform(0.5F, 1);
    taps = gaussian_taps<kLargestRadius>(sigma, int(lroundf(4 * sigma)));
  }
  HOST_DEVICE void operator()(int64_t i) const {
    const Line line(k.size, k.axis, i);
    float sum = 0;
    UNROLL
    for (int d = -kLargestRadius; d <= kLargestRadius; ++d)
      sum += taps[d < 0 ? -d : d] * from[line.voxel(line.mirrored_with_ends(line.at + d))];
    to[i] = sum;
  }
};

// A plane downsampled by nearest neighbour. The small plane is never stored: each of its voxels is
// read from the original.
struct ShrunkenPlane : ChosenPlane {
  using ChosenPlane::ChosenPlane;
  float zoom = random.uniform(0.5F, 1);

  HOST_DEVICE int shrunken(int length) const {
    return std::max(1, int(rintf(float(length) * zoom)));
  }
  HOST_DEVICE static int source(int at, int small, int length) {
    return (2 * std::min(std::max(at, 0), small - 1) + 1) * length / (2 * small);
  }
};

struct ShrunkenRangeWorker : ShrunkenPlane {
  using Sum = Moments;
  using ShrunkenPlane::ShrunkenPlane;

  HOST_DEVICE Sum operator()(int64_t i) const {
    Index3 at = unflatten(i, k.size);
    UNROLL
    for (int a = 0; a < 3; ++a) {
      if (!k.params.in_plane || a == 1) at[a] = source(at[a], shrunken(k.size[a]), k.size[a]);
    }
    return Moments::of(from[flatten(at, k.size)]);
  }
  HOST_DEVICE void finish(const Sum& total) const { k.before[plane] = summarise(total); }
};

// Downsamples along one axis, and upsamples again with a cubic spline. After the last axis, it
// clips to the range of the downsampled plane.
struct SplineLowResolutionWorker : ShrunkenPlane {
  using ShrunkenPlane::ShrunkenPlane;

  HOST_DEVICE void operator()(int64_t i) const {
    const Line line(k.size, k.axis, i);
    const int small = shrunken(line.length);
    const float value =
        spline_at((float(line.at) + 0.5F) * float(small) / float(line.length) - 0.5F,
                  [&](int at) { return from[line.voxel(source(at, small, line.length))]; });
    const PlaneSummary& range = k.before[plane];
    const bool last = k.params.in_plane || k.axis == 2;
    to[i] = last ? std::min(std::max(value, range.lowest), range.highest) : value;
  }
};

template <class T>
void run(auto& on, const AugmentSlices& k) {
  const int planes = k.samples * k.channels;
  const IntensityPass in_place{k, k.planes, k.planes, 0, on.template scratch<PlaneSummary>(planes)};
  const int first_axis = k.params.in_plane ? 1 : 0;
  if (k.params.transform == Use::even_gain) {
    map_planes<EvenGainWorker>(on, in_place, planes, volume(k.size));
  } else if (k.params.transform == Use::offset) {
    map_planes<OffsetWorker>(on, in_place, planes, volume(k.size));
  } else if (k.params.transform == Use::round_blur) {
    along_axes<RoundBlurWorker>(on, in_place, first_axis, 2);
  } else if (k.params.transform == Use::spline_low_resolution) {
    reduce_planes<ShrunkenRangeWorker>(on, in_place, planes, volume(k.size));
    along_axes<SplineLowResolutionWorker>(on, in_place, first_axis, k.params.in_plane ? 1 : 2);
  } else {
    run<T>(on, static_cast<const AugmentIntensity&>(k));
  }
}

}  // namespace ingot::kernels
